import pickle

import pandas as pd
import pytest

from gensim_clinical import InputError, Visits, code_key, load_grouper
from gensim_clinical.ehr.codes.groupers import as_grouper
from gensim_clinical_plugins.groupers import ccsr
from gensim_clinical_plugins.sources.files import find_package_file

HEART_FAILURE = ("CCS 108: Congestive heart failure; nonhypertensive",)


def build_code_table(*codes):
    return pd.DataFrame({"code": codes, "group": "a"})


def get_group_ids(groups):
    return [group.partition(":")[0] for group in groups]


@pytest.mark.parametrize(
    ("code", "groups"),
    [
        ("ICD9CM/428.0", ["CCS 108"]),
        ("icd9cm/4280", ["CCS 108"]),
        ("428.0", ["CCS 108"]),
        ("ICD9CM/428", ["CCS 108"]),
        ("ICD9CM/401", []),  # 401.9 is in 98 and 401.0 in 99
        ("ICD9CM/011.7", ["CCS 1"]),
        ("ICD9CM/117", ["CCS 4"]),
        ("ICD9CM/E888.9", ["CCS 2603"]),
        ("ICD10CM/E88.89", []),
        ("ICD9PROC/42.80", []),
        ("38.93", []),
        ("99213", []),
        ("5", []),
    ],
)
def test_built_in_ccs(code, groups):
    assert get_group_ids(load_grouper("ccs")(code)) == groups


def test_published_ahrq_files(data_directory):
    directory = data_directory / "groupers/ccs"
    single = load_grouper("ccs", directory / "Single_Level_CCS_2015.zip")
    assert single("ICD9CM/428.0") == HEART_FAILURE
    assert get_group_ids(single("38.93")) == ["CCS procedure 54"]
    multi = pd.read_csv(directory / "ccs_multi_dx_tool_2015.csv.gz", dtype=str)
    codes = [f"ICD9CM/{code.strip(chr(39)).strip()}" for code in multi.iloc[:, 0]]
    assert (single.coverage(codes).codes, single.coverage(codes).groups) == (1, 283)
    built_in = load_grouper("ccs")
    # AHRQ's own two listings disagree on these.
    differing = {code for code in codes if single(code) != built_in(code)}
    assert differing == {"ICD9CM/V1204", "ICD9CM/V1255", "ICD9CM/5353"}
    assert load_grouper("ccs", directory)("ICD10CM/I50.9") == HEART_FAILURE


@pytest.mark.parametrize(("level", "number"), [(1, "7"), (None, "7.2"), (4, "7.2.11.1")])
def test_multi_level_ccs(data_directory, level, number):
    files = sorted((data_directory / "groupers/ccs").glob("ccs_multi*"))
    grouper = load_grouper("ccs", files, level=level)
    assert get_group_ids(grouper("ICD9CM/428.0")) == [f"CCS multi-level {number}"]
    assert grouper("ICD9PROC/38.93")[0].startswith("CCS procedure multi-level 7")


def test_ccsr_returns_all_groups_of_a_code(tmp_path):
    (tmp_path / "DXCCSR.CSV").write_text(
        "'ICD-10-CM CODE','ICD-10-CM CODE DESCRIPTION','Default CCSR CATEGORY IP',"
        "'CCSR CATEGORY 1','CCSR CATEGORY 1 DESCRIPTION','CCSR CATEGORY 2'\n"
        "'A000',\"Cholera, classical\",'XXX000','DIG001',Intestinal infection,'INF003'\n"
        "'A001',Cholera,'DIG001','DIG001',Intestinal infection,' '\n"
        "'I130',Hypertensive disease,'CIR019','CIR008',Hypertension,'CIR019'\n"
    )
    (tmp_path / "PRCCSR.CSV").write_text("'ICD-10-PCS','PRCCSR'\n'0016070','CNS010'\n")
    grouper = load_grouper("ccsr", tmp_path)
    assert grouper("ICD10CM/A00.0") == ("CCSR DIG001: Intestinal infection", "CCSR INF003")
    assert grouper("ICD10CM/A00") == ("CCSR DIG001: Intestinal infection",)
    assert grouper("ICD10CM/I13.0") == ("CCSR CIR019", "CCSR CIR008: Hypertension")
    assert grouper("ICD10PCS/0016070") == ("CCSR CNS010",)


def test_builtin_ccsr_equals_the_reference_workbook():
    path = find_package_file("dxitemspy", ccsr._BUILTIN_WORKBOOK)
    builtin, expected = load_grouper("ccsr"), load_grouper("ccsr", path)
    cholera_groups = "CCSR DIG001: Intestinal infection", "CCSR INF003: Bacterial infections"
    assert builtin("A00.0") == builtin("ICD10/A000") == cholera_groups
    assert builtin("I11.0") == builtin("ICD10/I110") == expected("I11.0")
    assert [name[:11] for name in builtin("I11.0")] == ["CCSR CIR019", "CCSR CIR008"]
    for code in ccsr._read_builtin_table()["code"].to_pylist()[::40]:
        key = code_key(code, "ICD10CM")
        assert builtin(code) == builtin(key) == expected(key) != ()
        assert builtin(key[:-1]) == expected(key[:-1]) or len(code) == 3


@pytest.mark.parametrize("cache_name", ["directory", "file"])
def test_builtin_ccsr_does_not_depend_on_its_cache(cache_name, tmp_path, monkeypatch):
    read_table = ccsr._read_builtin_table
    expected = read_table()
    (tmp_path / "file").touch()
    monkeypatch.setenv("GENSIM_CLINICAL_CACHE", str(tmp_path / cache_name))
    assert read_table() == read_table() == expected
    for path in tmp_path.glob("directory/*"):
        path.write_bytes(path.read_bytes()[:1000])
    assert read_table() == expected


def test_ccsr_reads_reference_workbook(tmp_path):
    header = ["ICD-10-CM Code", "CCSR Category", "CCSR Category Description"]
    rows = [["I130", "CIR008", "Hypertension", "N"], ["I130", "CIR019", "Heart failure", "Y"]]
    with pd.ExcelWriter(tmp_path / "reference.xlsx") as workbook:
        pd.DataFrame([["CIR008", "Hypertension"]], columns=header[1:]).to_excel(workbook)
        pd.DataFrame(rows, columns=[*header, "Inpatient Default CCSR (Y/N/X)"]).to_excel(
            workbook, sheet_name="DX_to_CCSR_Mapping", startrow=1, index=False
        )
    grouper = load_grouper("ccsr", tmp_path / "reference.xlsx")
    assert grouper("ICD10CM/I13.0") == ("CCSR CIR019: Heart failure", "CCSR CIR008: Hypertension")


def test_ccsr_in_hcup_data_layout(data_directory):
    rows = pd.read_csv(data_directory / "groupers/ccsr/CCSR_DX_mapping.csv.gz", dtype=str)[::50]
    grouper = load_grouper("ccsr", data_directory / "groupers/ccsr")
    assert grouper("ICD10CM/I11.0")[0] == "CCSR CIR019: Heart failure"
    for code, *categories in rows.filter(regex=r"^(I10_DX|CCSR\d)$").values:
        expected = {f"CCSR {category}" for category in categories if pd.notna(category)}
        assert set(get_group_ids(grouper(f"ICD10CM/{code}"))) == expected


@pytest.mark.parametrize("system", ["ICD10CM", None])
@pytest.mark.parametrize(
    ("cell", "included", "excluded"),
    [
        ("C43-C44", ["C4A.0"], ["C45.0"]),
        ("C45-C58", ["C49.A1"], ["C4A.0"]),
        ("C73-C76", ["C7A.00", "C7B.8"], ["C77.0"]),
        ("C4A-C44", ["C4A.0", "C44.01"], ["C43.9"]),
        ("D37-D48", ["D37.01"], ["D3A.00"]),
        ("M05-M14", ["M1A.00X0"], ["M15.0"]),
        ("J40-J4A", ["J4A.0", "J45.20", "J47.9"], ["J60"]),
        ("C84.0-C84.9", ["C84.A0", "C84.Z0"], ["C85.10"]),
        ("Z3A.x", ["Z3A.20"], ["Z36.0", "Z37.0"]),
        ("M1A*", ["M1A.9XX0"], ["M10.9"]),
    ],
)
def test_icd10cm_range_follows_tabular_list(cell, included, excluded, system):
    grouper = load_grouper("table", pd.DataFrame({"code": [cell], "group": "a"}), system=system)
    assert [code for code in included + excluded if grouper(code_key(code, system))] == included


def test_wildcard_takes_precedence_over_listed_descendant():
    table = pd.DataFrame({"code": ["T36.0X", "T36.0X5", "I50.x", "I50.1"], "group": list("abcd")})
    grouper = load_grouper("table", table, system="ICD10CM")
    codes = ["T360X", "T360X1A", "T360X5", "T360X5A", "I50", "I501"]
    assert [grouper(f"ICD10CM/{code}") for code in codes] == [(group,) for group in "aabbcd"]


def test_table_reads_vocabulary_id_column():
    vocabularies = ["ICD9CM", "ICD10CM", "ICD10"]
    table = pd.DataFrame({"code": "V12.0", "group": list("abc"), "vocabulary_id": vocabularies})
    grouper = load_grouper("table", table)
    assert [grouper(f"{name}/V12.0") for name in vocabularies] == [("a",), ("b",), ("c",)]
    assert grouper("V12.0") == ()


def test_mapping_accepts_original_med2vec_names():
    grouper = load_grouper("atc") | {"D_250.00": "diabetes", "D_V30": "birth"}
    assert grouper("ICD9CM/250.00") == grouper("D_250.00") == ("diabetes",)
    assert grouper("ICD9CM/V30.01") == ("birth",)
    assert grouper("ICD10CM/V30") == ()


@pytest.mark.parametrize(
    ("code", "chapter", "category"),
    [
        ("ICD9CM/139.8", ["ICD9CM 001-139"], ("ICD9CM/139",)),
        ("ICD9CM/V30.00", ["ICD9CM V01-V91"], ("ICD9CM/V30",)),
        ("ICD9CM/E888.9", ["ICD9CM E000-E999"], ("ICD9CM/E888",)),
        ("ICD10CM/E88.89", ["ICD10CM E00-E89"], ("ICD10CM/E88",)),
        ("ICD10CM/O9A.11", ["ICD10CM O00-O9A"], ("ICD10CM/O9A",)),
        ("ICD10CM/D3A.00", ["ICD10CM C00-D49"], ("ICD10CM/D3A",)),
        ("ICD9PROC/38.93", [], ("ICD9PROC/38",)),
        ("428.0", ["ICD9CM 390-459"], ("428",)),
        ("E8889", [], ()),
        ("NDC/00002751001", [], ()),
    ],
)
def test_icd_chapter_and_category(code, chapter, category):
    assert get_group_ids(load_grouper("icd-chapter")(code)) == chapter
    assert load_grouper("icd-category")(code) == category


def test_atc_levels_and_crosswalk():
    levels = [load_grouper("atc", level=n)("ATC/A10BA02")[0] for n in range(1, 6)]
    assert levels == ["ATC/A", "ATC/A10", "ATC/A10B", "ATC/A10BA", "ATC/A10BA02"]
    crosswalk = pd.DataFrame({"RXCUI": [1191, 1191], "ATC": ["B01AC06", "N02BA01"]})
    grouper = load_grouper("atc", crosswalk, level=2)
    assert grouper("RXNORM/1191") == ("ATC/B01", "ATC/N02")
    assert grouper("ICD10CM/A10") == grouper("A10") == grouper("RXNORM/11") == ()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_table_of_codes_and_ranges(tmp_path, encoding):
    text = "Sections;;\nBy;Coding\n\nCode;GROUP;System\n100\u20131999;Anesthésie;CPT\n;;\n"
    text += "99202 - 99499;Visits;CPT\n99213;Common;CPT\n0002-7510-01;Insulins;NDC\n"
    text += "0002-7510-01;Hormones;NDC\n428.0-428.9;Heart;ICD9CM\n2345-7;Glucose;LOINC\n"
    (tmp_path / "g.csv").write_text(text, encoding=encoding)
    grouper = load_grouper("table", tmp_path / "g.csv")
    expected = {
        "CPT/00840": ("Anesthésie",),
        "CPT/0042T": (),
        "CPT/99499": ("Visits",),
        "CPT/99500": (),
        "99213": ("Common",),
        "NDC/00002751001": ("Insulins", "Hormones"),
        "ICD9CM/428": ("Heart",),
        "ICD9CM/428.22": ("Heart",),
        "ICD9PROC/42.81": (),
        "LOINC/2345-7": ("Glucose",),
    }
    assert {code: grouper(code) for code in expected} == expected


def test_ranges_in_two_columns():
    table = pd.DataFrame({"from": [1, 140], "to": [139, 239], "name": ["infection", "neoplasm"]})
    grouper = load_grouper("table", table, first="from", last="to", group="name", system="ICD9CM")
    assert (grouper("ICD9CM/038.9"), grouper("174.9")) == (("infection",), ("neoplasm",))


@pytest.mark.parametrize("system", [None, "ICD9CM"])
@pytest.mark.parametrize(
    "cell",
    ["401.9, 428.1", "4019;4281", "428.x", "428.XX", "428*", "427.x - 428.x", "398.91 425 to 428"],
)
def test_cell_with_multiple_codes_or_wildcards(cell, system):
    grouper = load_grouper("table", build_code_table(cell), system=system)
    assert (grouper("ICD9CM/428.1"), grouper("ICD9CM/429.1")) == (("a",), ())


def test_names_and_codes_ending_in_x_are_not_wildcards():
    grouper = load_grouper("table", build_code_table("Vitamin B12, oral", "0DB98ZX"))
    assert grouper("Vitamin B12, oral") == grouper("0DB98ZX") == ("a",)
    assert grouper("B12") == grouper("0DB98ZZ") == ()


def test_decimal_commas_and_missing_values(tmp_path):
    (tmp_path / "g.csv").write_text("first;last;group\n428,0;NA;a\n401,9;NA;NA\n410,1;410,9;b\n")
    with pytest.warns(UserWarning, match="left out 1 rows that have no group"):
        grouper = load_grouper("table", tmp_path / "g.csv", system="ICD9CM")
    assert list(map(grouper, ["428.0", "401.9", "410.71", "500"])) == [("a",), (), ("b",), ()]


def test_groupers_combine_and_report_coverage():
    grouper = load_grouper("ccs") | "atc" | {"CPT/99213": "visits", "7": ["a", "b"]}
    visits = Visits.from_sequences(
        [[["ICD9CM/428.0", "ATC/A10BA02", "ICD9CM/401"], ["ICD9CM/428.0", "CPT/99213"]]]
    )
    coverage = pickle.loads(pickle.dumps(grouper)).coverage(visits)
    assert (coverage.codes, coverage.uses, coverage.groups) == (0.75, 0.8, 3)
    assert coverage.codes_by_system == {"ATC": 1, "CPT": 1, "ICD9CM": 0.5}
    assert coverage.ungrouped == ["ICD9CM/401"]
    assert (grouper("7"), grouper("71")) == (("a", "b"), ())


def test_mappings_and_functions_as_groupers():
    mapping = as_grouper({"428.0": "heart", "428.1": "heart", "401.9": 98})
    assert mapping("ICD9CM/428") == mapping("428") == mapping("4280") == ("heart",)
    assert (mapping("ICD9PROC/42.80"), mapping("401.9")) == ((), ("98",))
    assert as_grouper(lambda code: code[:3])("4280") == ("428",)
    assert as_grouper(lambda code: None)("4280") == ()


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["ccs"], {"level": 2}, "multi-level tables"),
        (["ccs"], {"level": 9}, "level must be"),
        (["ccsr", "nowhere.csv"], {}, "no such file"),
        (["table"], {}, "needs a location"),
        (["icd-chapter", "a.csv"], {}, "no location"),
        (["table", pd.DataFrame({"code": [None], "group": "a"})], {}, "row 1.*no code"),
        (
            ["table", build_code_table(42, 4280)],
            {"system": "ICD9CM"},
            "row 1.*converted to numbers",
        ),
        (
            ["table", build_code_table(4280, 117)],
            {"system": "ICD9CM"},
            "row 2.*converted to numbers",
        ),
        (
            ["table", build_code_table(401.9, 428)],
            {"system": "ICD9CM"},
            "row 2.*converted to numbers",
        ),
        (["table", build_code_table("239-140")], {}, "row 1.*the lower one first"),
        (["table", build_code_table("428.0-9")], {}, "row 1.*in full"),
    ],
)
def test_invalid_input_error_names_the_cause(arguments, options, message):
    with pytest.raises(InputError, match=message):
        load_grouper(*arguments, **options)


def test_table_dialect_options_override_detection(tmp_path):
    (tmp_path / "g.csv").write_text('code:group\nI10:"ж"\n', encoding="cp1251")
    options = {"encoding": "cp1251", "delimiter": ":"}
    assert load_grouper("table", tmp_path / "g.csv", **options)("I10") == ("ж",)
    assert load_grouper("table", tmp_path / "g.csv", quote="", **options)("I10") == ('"ж"',)
