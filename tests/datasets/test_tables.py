import pandas as pd
import pytest

from snnaudit.datasets.tables import read_table
from snnaudit.errors import SnnauditError
from tests.datasets.trees import audited, card, picture, rows, write

CLEAN = (
    "path,gender,age band,who\na/1.png,Female,3-9,Ann\na/2.png,Male,20-29,Bo\na/3.png,Male,,Bo\n"
)
IMAGES = {f"a/{n}.png": picture(n) for n in (1, 2, 3)}
SAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title": "Faces, 2nd batch,,\n\nsep=,\n" + CLEAN,
    "empty rows and columns": "".join(f",{line},,\n,,,,,,\n" for line in CLEAN.splitlines()),
    "quotes and spaces": "".join(
        '"' + '", "'.join(r.split(",")) + ' "\n' for r in CLEAN.splitlines()
    ),
    "letter case": CLEAN.replace("Male,,Bo", "MALE,,bo").replace("gender", "Gender"),
    "units row": CLEAN.replace("who\n", "who\n,,(years),\n"),
    "units row with dashes": CLEAN.replace("who\n", "who\n-,-,years,-\n"),
    "total row": CLEAN + "Total,3,,\n",
    "dates": CLEAN.replace("3-9", "9-Mar"),
    "backslashes": CLEAN.replace("a/", ".\\a\\"),
    "not available": CLEAN.replace(",,", ",N/A,"),
    "a formula's error": CLEAN.replace(",,", ",#REF!,"),
    "two files joined": CLEAN.replace("a/2", CLEAN.splitlines()[0] + "\na/2"),
}


def load(folder, text, model=None):
    write(folder, IMAGES | {"l.csv": text})
    return audited(folder / "l.csv", model, attributes=["age band"], identity="who")


@pytest.mark.parametrize("form", SAVED)
def test_a_saved_table_gives_the_clean_ones_result(form, tmp_path):
    clean, saved = load(tmp_path, CLEAN), load(tmp_path, SAVED[form])
    assert rows(clean, "label", "age_band") == [
        ("Female", "3-9"),
        ("Male", "20-29"),
        ("Male", None),
    ]
    assert clean.info.groups == {"age_band": ("3-9", "20-29")}
    pd.testing.assert_frame_equal(saved.table, clean.table)
    assert saved.info == clean.info


@pytest.mark.parametrize("index", [[], ["file"]])
def test_parquet_numbers_match_classes_by_name(index, tmp_path):
    table = pd.DataFrame({"file": list(IMAGES), "y": [1.0, None, 0.0], "site": [7, 10, 7]})
    table = table.set_index(index) if index else table
    table.to_parquet(write(tmp_path, IMAGES) / "l.parquet")
    dataset = audited(
        tmp_path / "l.parquet", card(classes=("1", "0")), target="y", attributes=["site"]
    )
    assert rows(dataset, "label", "site") == [("1", "7"), (None, "10"), ("0", "7")]


def test_a_repeated_row_is_no_further_evidence(tmp_path):
    dataset = load(tmp_path, CLEAN + "a/1.png,female,3-9,Ann\na/2.png,Female,20-29,Bo\n")
    assert rows(dataset, "label", "age_band") == [
        ("Female", "3-9"),
        (None, "20-29"),
        ("Male", None),
    ]
    assert "left out: 2" in dataset.info.notes[0]


@pytest.mark.parametrize(
    ("first", "kept"), [("-,-,", 0), ("class,class,", 0), (",,A", 1), ("x,x,A", 1), ("0,,", 1)]
)
def test_only_words_above_numbers_are_units(first, kept, tmp_path):
    path = write(tmp_path, {"p.csv": f"label,prediction,race\n{first}\n0,1,A\n1,,B\n"}) / "p.csv"
    assert len(read_table(path, ["prediction"])) == 2 + kept


def test_rows_without_a_path_stay_to_be_counted(tmp_path):
    dataset = load(tmp_path, CLEAN.replace("a/1.png", "N/A").replace("a/3.png", ""))
    assert [dataset.store.holds(name) for name in dataset.table["image"]] == [False, True, False]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "needs a header"),
        (CLEAN.partition("\n")[2], "needs a header"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.replace("who", "Gender"), "two columns are named 'gender'"),
        (CLEAN.replace("Ann", "Ann,Lee"), "line 2 has more cells"),
        (CLEAN.replace("Ann", '"Ann'), "Check its quotes"),
        (CLEAN.replace("Female", "F"), r"not among .*\(Female and Male\)\. It has F\."),
        (CLEAN.replace("gender", "sex"), "Pass --target sex"),
        (CLEAN.replace("who", "person"), "no column 'who' for --identity"),
        (CLEAN + "".join(f"{n}.png,Male,{n},x\n" for n in range(60)), "Put them into bands"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "bytes",
)
def test_a_doubtful_table_is_refused_with_its_cause(text, message, tmp_path):
    with pytest.raises(SnnauditError, match=message):
        load(tmp_path, text)


def test_a_table_without_paths_is_found_by_its_header(tmp_path):
    path = write(tmp_path, {"p.csv": "Run 4\nLabel;Prediction\na; b\n;c\n"}) / "p.csv"
    table = read_table(path, ["prediction"])
    assert table.fillna("?").to_dict("list") == {"label": ["a", "?"], "prediction": ["b", "c"]}
    with pytest.raises(SnnauditError, match="no column named 'race'"):
        read_table(path, ["race"])
