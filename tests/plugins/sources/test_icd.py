import pytest

from gensim_clinical import InputError, load_glossary


def test_icd_describes_codes_and_their_categories():
    icd = load_glossary("icd")
    assert icd.define("ICD9CM/428.0") == "Congestive heart failure, unspecified"
    assert "Venous catheterization" in icd.define("ICD9PROC/38.93")
    assert "metabolic" in icd.define("ICD10CM/E88.89")
    assert icd.define("ICD10PCS/0016070").startswith("Bypass")
    assert icd.define("ICD9CM/386.00").startswith("Ménière's")
    for code, category in [("428.0", "428"), ("E888.9", "E888"), ("250.01", "250.0")]:
        assert icd.define(f"ICD9CM/{code}") in icd.define(f"ICD9CM/{category}")
    assert "Type 2 diabetes" in icd.define("ICD10CM/E11")


def test_icd_reads_a_custom_release(tmp_path):
    path = tmp_path / "order.txt"
    path.write_text(
        f"00001 U07     0 {'Emergency use':60} Emergency use of U07\nU071    COVID-19\n"
    )
    icd = load_glossary("icd", path, system="ICD-10-CM")
    assert [icd.define(f"ICD10CM/{code}") for code in ("U07", "U07.1")] == [
        "Emergency use of U07",
        "COVID-19",
    ]
    with pytest.raises(InputError, match="system must be exactly one"):
        load_glossary("icd", path)
