"""The conditions that simulated patients have. Model-written, and not a clinical reference."""

from typing import NamedTuple


class Condition(NamedTuple):
    """HPO terms, ICD-9-CM codes and treatment plans, each in descending order of frequency."""

    findings: list[str]
    codes: list[str]
    plans: list[str]
    mean_age: int
    #: A related HPO term that no simulated note contains.
    unseen_finding: str


def _parse_condition(
    findings: str, codes: str, plans: str, mean_age: int, unseen_finding: str
) -> Condition:
    return Condition(
        findings.split(", "), codes.split(), plans.split(", "), mean_age, unseen_finding
    )


CONDITIONS = [
    _parse_condition(
        "congestive heart failure, dyspnea, pedal edema, orthopnea, cardiomegaly, pulmonary edema, "
        "dilated cardiomyopathy, pleural effusion",
        "428.0 428.22 425.4 428.32 786.05 782.3",
        "furosemide, carvedilol, an echocardiogram, salt restriction",
        74,
        unseen_finding="ventricular hypertrophy",
    ),
    _parse_condition(
        "myocardial infarction, chest pain, angina pectoris, coronary artery atherosclerosis, "
        "hypercholesterolemia, ST segment elevation, hypertension",
        "414.01 410.71 413.9 272.4 786.50 412 401.9",
        "aspirin, atorvastatin, nitroglycerin, catheterization",
        66,
        unseen_finding="coronary artery stenosis",
    ),
    _parse_condition(
        "atrial fibrillation, palpitations, tachycardia, syncope, atrial flutter, arrhythmia, "
        "bradycardia",
        "427.31 785.1 V58.61 427.32 780.2 427.81",
        "warfarin, metoprolol, cardioversion, a Holter monitor",
        72,
        unseen_finding="ventricular fibrillation",
    ),
    _parse_condition(
        "asthma, wheezing, cough, chest tightness, allergic rhinitis, bronchospasm, dyspnea",
        "493.90 493.92 477.9 786.07 493.00 786.2",
        "albuterol, fluticasone, spirometry, prednisone",
        24,
        unseen_finding="stridor",
    ),
    _parse_condition(
        "pneumonia, fever, productive cough, crackles, hypoxemia, chills, pulmonary infiltrates, "
        "tachypnea",
        "486 780.60 799.02 482.9 518.81 786.2",
        "ceftriaxone, azithromycin, oxygen, a chest film",
        60,
        unseen_finding="bronchitis",
    ),
    _parse_condition(
        "diabetes mellitus, hyperglycemia, polyuria, polydipsia, insulin resistance, obesity, "
        "peripheral neuropathy, glycosuria",
        "250.00 250.02 V58.67 250.60 357.2 278.00",
        "metformin, insulin, a diabetic diet, glipizide",
        58,
        unseen_finding="ketoacidosis",
    ),
    _parse_condition(
        "chronic kidney disease, proteinuria, renal insufficiency, hyperkalemia, oliguria, "
        "elevated serum creatinine, hypertension",
        "585.3 403.90 585.4 584.9 285.21 276.7",
        "lisinopril, dialysis, a renal diet, a renal ultrasound",
        68,
        unseen_finding="glomerulonephritis",
    ),
    _parse_condition(
        "pyelonephritis, dysuria, hematuria, flank pain, urinary urgency, pyuria, "
        "hydronephrosis, fever",
        "599.0 788.1 590.10 599.70 592.0 788.41",
        "nitrofurantoin, a urine culture, ciprofloxacin, fluids",
        45,
        unseen_finding="nephrolithiasis",
    ),
    _parse_condition(
        "cirrhosis, jaundice, ascites, hepatomegaly, portal hypertension, esophageal varix, "
        "hepatitis, splenomegaly",
        "571.5 789.59 572.3 070.54 456.21 572.2",
        "lactulose, spironolactone, paracentesis, a liver biopsy",
        56,
        unseen_finding="hepatic steatosis",
    ),
    _parse_condition(
        "gastroesophageal reflux, abdominal pain, nausea, vomiting, gastric ulcer, melena, "
        "gastrointestinal hemorrhage, gastritis, dyspepsia",
        "530.81 789.06 535.50 787.01 531.90 578.9",
        "omeprazole, endoscopy, antacids, ondansetron",
        50,
        unseen_finding="hematemesis",
    ),
    _parse_condition(
        "stroke, hemiparesis, aphasia, dysarthria, transient ischemic attack, facial palsy, "
        "carotid artery stenosis",
        "434.91 438.20 435.9 433.10 784.3 401.9",
        "clopidogrel, rehabilitation, thrombolysis, a head scan",
        73,
        unseen_finding="hemiplegia",
    ),
    _parse_condition(
        "seizure, status epilepticus, focal seizure, loss of consciousness, myoclonus, confusion, "
        "EEG abnormality",
        "345.90 780.39 345.40 345.10 345.3",
        "levetiracetam, lamotrigine, lorazepam, no driving",
        30,
        unseen_finding="epileptic spasm",
    ),
    _parse_condition(
        "migraine, headache, photophobia, phonophobia, nausea, vertigo, blurred vision",
        "346.90 784.0 346.10 346.00 307.81",
        "sumatriptan, topiramate, a diary, propranolol",
        35,
        unseen_finding="cluster headache",
    ),
    _parse_condition(
        "depression, anxiety, insomnia, anhedonia, suicidal ideation, panic attack, irritability, "
        "fatigue",
        "311 300.00 296.32 780.52 300.02 V62.84",
        "sertraline, psychotherapy, bupropion, counseling",
        40,
        unseen_finding="agoraphobia",
    ),
    _parse_condition(
        "osteoarthritis, arthralgia, joint stiffness, joint swelling, knee pain, arthritis, "
        "back pain, gout",
        "715.96 719.46 715.90 724.2 719.06 V43.65",
        "naproxen, physiotherapy, arthroplasty, acetaminophen",
        67,
        unseen_finding="synovitis",
    ),
    _parse_condition(
        "anemia, pallor, fatigue, iron deficiency anemia, menorrhagia, microcytic anemia, "
        "thrombocytopenia",
        "285.9 280.9 780.79 280.0 281.0",
        "ferrous sulfate, transfusion, a blood count, folate",
        44,
        unseen_finding="reticulocytosis",
    ),
]

#: From the first code of a condition to those of the conditions whose hazard it raises.
COMPLICATIONS = {
    "250.00": ("585.3", "414.01"),
    "414.01": ("428.0", "427.31"),
    "427.31": ("434.91", "428.0"),
    "585.3": ("285.9", "428.0"),
    "434.91": ("345.90", "311"),
    "493.90": ("486",),
    "571.5": ("530.81", "285.9"),
    "715.96": ("530.81",),
    "346.90": ("311",),
}
