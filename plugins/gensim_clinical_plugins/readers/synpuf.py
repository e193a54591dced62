"""Reader for DE-SynPUF, the synthetic Medicare claims from CMS."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING

from .dataset_tables import Location, find_code_tables, find_table, list_present_columns

if TYPE_CHECKING:
    from gensim_clinical import Visits

_TABLES = {
    "inpatient": "*inpatient_claims*",
    "outpatient": "*outpatient_claims*",
    "carrier": "*carrier_claims*",
    "drugs": "*prescription_drug_events*",
}
# As published, the procedure columns after the first contain diagnoses, such as 4019 and V5866.
_SYSTEMS_BY_COLUMN_PREFIX = {
    "ICD9_DGNS_CD_": "ICD9CM",
    "LINE_ICD9_DGNS_CD_": "ICD9CM",
    "ICD9_PRCDR_CD_1": "ICD9PROC",
    "ICD9_PRCDR_CD_": "ICD9CM",
    "HCPCS_CD_": "HCPCS",
}
_EXCLUSIONS = {"codes masked as OTHER": "OTHER"}
# In order of precedence: the codes of a claim are known only at its end.
_CLAIM_DATE_COLUMNS = ("CLM_THRU_DT", "NCH_BENE_DSCHRG_DT", "CLM_FROM_DT", "CLM_ADMSN_DT")


def read_synpuf(
    location: Location,
    *,
    include: str | Sequence[str] | None = None,
    day_first: bool | None = None,
    observation_end: str | date | None = None,
) -> Visits:
    """CMS DE-SynPUF: a visit for each claim and each day's prescriptions, with age, sex and race.

    A claim's codes are dated at its last day.

    Parameters
    ----------
    include
        A subset of inpatient, outpatient, carrier and drugs; by default, all present.
    day_first
        Whether 03/04/2020 is in April; required only if every date is ambiguous.
    observation_end
        The date on which the data ends; an earlier death takes precedence.
    """
    from gensim_clinical import Records, assemble_visits

    beneficiary_records = partial(Records, patient="DESYNPUF_ID", day_first=day_first)
    event_records = partial(beneficiary_records, observation_end=observation_end)
    records = []
    for kind, table in find_code_tables(location, include, _TABLES, "DESYNPUF_ID").items():
        if kind == "drugs":
            records.append(event_records(table, time="SRVC_DT", codes="PROD_SRVC_ID", system="NDC"))
            continue
        codes = {
            f"{prefix}*": system
            for prefix, system in _SYSTEMS_BY_COLUMN_PREFIX.items()
            if any(column.upper().replace(" ", "_").startswith(prefix) for column in table.columns)
        }
        dates = list_present_columns(table, *_CLAIM_DATE_COLUMNS)
        records.append(
            event_records(
                table,
                visit="CLM_ID",
                time=dates[0] if dates else _CLAIM_DATE_COLUMNS[0],
                fallbacks=dict(pairwise(dates)),
                codes=codes,
                exclude=_EXCLUSIONS,
            )
        )
    if beneficiaries := find_table(location, "*beneficiary_summary*", "DESYNPUF_ID"):
        demographics = {"sex": "BENE_SEX_IDENT_CD", "race": "BENE_RACE_CD"}
        records.append(
            beneficiary_records(
                beneficiaries,
                birth="BENE_BIRTH_DT",
                observation_end="BENE_DEATH_DT" if "BENE_DEATH_DT" in beneficiaries else None,
                demographics=demographics,
                categories=list(demographics),
            )
        )
    return assemble_visits(*records)
