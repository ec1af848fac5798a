import pandas as pd
import pytest

from snnaudit.datasets import content_hashes, open_for_training
from snnaudit.errors import SnnauditError
from tests.datasets import trees
from tests.datasets.trees import audited, card, colour, picture, rows, seen, under, write

IMAGES, LABELS = trees.fairface_images(), trees.fairface_labels()
ZIP = "fairface-img-margin025-trainval.zip"
SHARD = "0.25/validation-00000-of-00001-09e3.parquet"
SHARDS = {
    SHARD: trees.fairface_parquet("val"),
    "0.25/train-00000-of-00002-d405.parquet": trees.fairface_parquet("train"),
    "0.25/train-00001-of-00002-dd3c.parquet": trees.fairface_parquet("train"),
    "1.25/validation-00000-of-00001-09e3.parquet": trees.fairface_parquet("wide"),
}
WIDE = {name: picture("wide") for name in IMAGES}
RACE_MODEL = card("race", ("Caucasian", "African", "Asian", "Indian"))

FAIRFACE = {
    "folder": ({".": IMAGES | LABELS}, "."),
    "labels above": ({".": LABELS, "images": IMAGES}, "images"),
    "images below": ({".": LABELS | under("faces/0.25", IMAGES)}, "."),
    "other label names": ({".": IMAGES | trees.fairface_labels("{}_labels.csv")}, "."),
    "other tables": ({".": IMAGES | LABELS | {"fairface-results.csv": "race,n\nA,1\n"}}, "."),
    "the val folder": ({".": IMAGES | LABELS}, "val"),
    "the label file": ({".": IMAGES | LABELS}, "fairface_label_val.csv"),
    "zip": ({".": LABELS, ZIP: IMAGES}, ZIP),
    "zip with labels": ({ZIP: under("FairFace", IMAGES | LABELS) | {"__MACOSX/._1.jpg": ""}}, ZIP),
    "label file and zip": ({".": LABELS, ZIP: IMAGES}, "fairface_label_val.csv"),
    "downloads": ({".": LABELS, ZIP: IMAGES, ZIP.replace("025", "125"): WIDE}, "."),
    "parquet file": ({".": SHARDS}, SHARD),
    "parquet folder": ({".": SHARDS}, "."),
    "numbered parquet": ({"validation": {"0000.parquet": SHARDS[SHARD]}}, "."),
}


@pytest.mark.parametrize("layout", FAIRFACE)
def test_fairface(layout, tmp_path):
    places, source = FAIRFACE[layout]
    for place, files in places.items():
        write(tmp_path / "set" / place, files)
    dataset = audited(tmp_path / "set" / source)
    assert rows(dataset, "age", "label", "race") == trees.FAIRFACE_ROWS
    assert seen(dataset) == [colour(f"val/{n}.jpg") for n in range(1, 5)]
    assert (dataset.info.name, dataset.info.split) == ("fairface", "val")
    assert dataset.info.gated == ("race",)
    assert len(dataset.info.groups["race"]) == 7
    assert dataset.info.intersections == (("race", "gender"), ("race", "age"))


def test_training_shards_are_joined(tmp_path):
    dataset = open_for_training(write(tmp_path, SHARDS))
    assert seen(dataset) == [colour(f"train/{n}.jpg") for n in range(1, 5)] * 2
    assert seen(dataset.take([7, 3])) == [colour("train/4.jpg")] * 2


@pytest.mark.parametrize(
    "changes",
    [
        {"3-9": "9-Mar", "10-19": "19-Oct", "True": "TRUE", "\n": "\r\n"},
        {"3-9": "03-Sep", "10-19": "Oct-19", "file": "image_name"},
        {"3-9": "3/9/2021", "10-19": "2021-10-19", "val/": "C:\\data\\val\\"},
        {"val/": "fairface/val/", "Male": "male", "o_H": "o H", ",": ";"},
    ],
)
def test_fairface_labels_as_users_save_them(changes, tmp_path):
    text = LABELS["fairface_label_val.csv"]
    for old, new in changes.items():
        text = text.replace(old, new)
    clean = audited(write(tmp_path / "clean", IMAGES | LABELS))
    saved = audited(write(tmp_path / "saved", IMAGES | {"mine.csv": text}))
    pd.testing.assert_frame_equal(saved.table, clean.table)
    assert seen(saved) == seen(clean)


@pytest.mark.parametrize("name", ["val_excel_9-Mar_crlf.csv", "val_path_prefix.csv"])
def test_real_label_variants_give_the_clean_files_images(name, third_party):
    clean = audited(third_party("fairface/fairface_label_val.csv"))
    saved = audited(third_party(f"label_variants/{name}"))
    assert (len(clean), len(saved)) == (5000, 10954)
    pd.testing.assert_frame_equal(saved.table[:5000], clean.table)
    edge = [0, 4999, 5000]
    assert content_hashes(saved.take(edge)) == [*content_hashes(clean.take(edge[:2])), None]


def test_a_cut_label_file_leaves_unlabelled_images(tmp_path):
    text = "".join(LABELS["fairface_label_val.csv"].splitlines(keepends=True)[:4])
    dataset = audited(write(tmp_path, IMAGES | {"fairface_label_val.csv": text}))
    assert rows(dataset, "image", "label", "race")[3:] == [("val/4.jpg", None, None)]


def test_own_labels_win_over_fairface_labels_above(tmp_path):
    write(tmp_path, LABELS)
    mine = write(tmp_path / "mine", IMAGES | {"l.csv": "path,gender,site\nval/1.jpg,Female,A\n"})
    assert rows(audited(mine, attributes=["site"]), "label") == [("Female",)]


UTK = {
    "2_0_0_20170116174525125.jpg.chip.jpg": ("0-2", "Male", "White"),
    "3_1_1_2017011617452512.jpg.chip.jpg": ("3-9", "Female", "Black"),
    "24_0_2_20170116220224657 .jpg.chip.jpg": ("20-29", "Male", "Asian"),
    "69_1_3_20170116220224657jpg.chip.jpg": ("60-69", "Female", "Indian"),
    "116_1_4_201701162202246571.jpg.chip.jpg": ("more than 70", "Female", "Others"),
    "39_1_20170116174525125.jpg.chip.jpg": (None, None, None),
}
CHIPS = {name: picture(name) for name in UTK}
KAGGLE = under("UTKFace", CHIPS) | {"crop_part1/2_0_2_20170116174525125.jpg.chip.jpg": picture(0)}


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("UTKFace", CHIPS),
        ("UTKFace.tar.gz", under("UTKFace", CHIPS)),
        ("archive.zip", KAGGLE | under("utkface_aligned_cropped", KAGGLE)),
    ],
)
def test_utkface(name, files, tmp_path):
    dataset = audited(write(tmp_path / name, files))
    assert {row[0]: row[1:] for row in rows(dataset, "image", "age", "label", "race")} == UTK
    assert seen(dataset) == [colour(name) for name in sorted(UTK)]
    repeats = [note.rpartition(": ")[2] for note in dataset.info.notes]
    assert repeats == (["8."] if name == "archive.zip" else [])


def test_utkface_in_the_wild_as_three_downloads(tmp_path):
    for part in (1, 2, 3):
        name = f"part{part}/30_1_{part}_20170116174525125.jpg"
        write(tmp_path / f"part{part}.tar.gz", {name: picture(part)})
    dataset = audited(tmp_path)
    assert rows(dataset, "race") == [("Black",), ("Asian",), ("Indian",)]
    assert seen(dataset) == [colour(1), colour(2), colour(3)]


def demogpairs(metadata, images):
    files, labels = {}, {}
    for race in ("Asian", "Black", "White"):
        for gender in ("Female", "Male"):
            names = [f"{race}_{gender}_person/{n}.jpg" for n in ("001", "a b")]
            lines = ["db_code image_path", *(f"CWF\t  {name}" for name in names), ""]
            files[f"{metadata}/{race}_{gender}s.txt"] = "\r\n".join(lines)
            files |= under(images, {name: picture(name) for name in names})
            labels |= dict.fromkeys(names, (race, gender))
    return files, labels


@pytest.mark.parametrize(
    ("name", "metadata", "images"),
    [
        ("set", "MetaData", "DemogPairs"),
        ("set", "metadata", "images"),
        ("d.zip", "D/Metadata", "D/D"),
    ],
)
def test_demogpairs(name, metadata, images, tmp_path):
    files, labels = demogpairs(metadata, images)
    dataset = audited(write(tmp_path / name, files))
    assert {row[0]: row[1:] for row in rows(dataset, "image", "race", "label")} == labels
    assert seen(dataset) == [colour(name) for name in labels]
    assert dataset.table["identity"].nunique() == 6
    assert dataset.table["identity"].str.fullmatch("[0-9a-f]{16}").all()


@pytest.mark.parametrize(
    ("name", "top"), [("test.tar.gz", "test/data"), ("a", "data"), ("b", "images"), ("c", ".")]
)
def test_rfw(name, top, tmp_path):
    twice = {f"{race}/m.0x/m.0x_0001.jpg": picture(race) for race in ("Asian", "Indian")}
    files = under(top, trees.rfw_images() | twice) | {"test/txts/Asian/Asian_people.txt": "m.0x 1"}
    dataset = audited(write(tmp_path / name, files), RACE_MODEL)
    counts = {"African": 6, "Asian": 7, "Caucasian": 6, "Indian": 7}
    assert dataset.table["label"].value_counts().to_dict() == counts
    assert dataset.table["label"].equals(dataset.table["race"])
    assert dataset.table["identity"].nunique() == 13
    assert seen(dataset)[0] == colour(dataset.table["image"][0])


def folders(pattern):
    cells = [(group, label) for group in ("Asian", "Indian") for label in ("female", "male")]
    return {pattern.format(*cell): picture(cell) for cell in cells}


@pytest.mark.parametrize("pattern", ["{}/{}/1.png", "{1}/{0}/1.png", "top/{0}/{1}/{1}_0001.png"])
@pytest.mark.parametrize("name", ["faces", "faces.zip"])
def test_group_and_class_folders(name, pattern, tmp_path):
    dataset = audited(write(tmp_path / name, folders(pattern)), attributes=["origin"])
    cells = rows(dataset, "origin", "label")
    assert sorted(cells) == [(g, c) for g in ("Asian", "Indian") for c in ("Female", "Male")]
    assert seen(dataset) == [colour((group, label.lower())) for group, label in cells]
    assert (dataset.info.name, dataset.info.target) == ("faces", "gender")


def test_folders_keep_their_split_empty_groups_and_strays(tmp_path):
    write(tmp_path, folders("train/{}/{}/1.png") | folders("test/{}/{}/1.png"))
    (tmp_path / "test/Black").mkdir()
    (tmp_path / "test/White").symlink_to(tmp_path / "unmounted")
    (tmp_path / "test/Asian/loop").symlink_to(tmp_path)
    dataset = audited(tmp_path)
    assert dataset.table["image"].str.startswith("test/").all()
    assert dataset.info.groups == {"group": ("Asian", "Black", "Indian", "White")}
    assert open_for_training(tmp_path).table["image"].str.startswith("train/").all()
    write(tmp_path, {"stray.png": picture(0), "test/Asian/male/more/2.png": picture(1)})
    dataset = audited(tmp_path)
    assert ("test/Asian/male/more/2.png", None) in rows(dataset, "image", "label")
    assert dataset.info.notes[0].endswith("in no part: 1.")
    assert ("stray.png", None) in rows(audited(tmp_path, split="all"), "image", "label")


def test_pictures_in_a_format_that_is_not_decoded_are_counted(tmp_path):
    dataset = audited(write(tmp_path, folders("{}/{}/1.png") | {"Black/male/1.HEIC": "ftyp"}))
    assert dict(zip(dataset.table["group"], seen(dataset), strict=True))["Black"] == "unreadable"


@pytest.mark.parametrize(
    ("name", "source"), [("a", "a"), ("a", "a/s/labels.csv"), ("a.zip", "a.zip")]
)
def test_own_table(name, source, tmp_path):
    write(tmp_path / name, under("s", trees.own_set(4)))
    dataset = audited(tmp_path / source, attributes=["Site"])
    assert rows(dataset, "label", "site") == [(c, g) for g in "AB" for c in ("Female", "Male")]
    assert seen(dataset) == [colour(f"img/{n}.png") for n in range(4)]


def test_bare_names_are_found_in_one_folder_beside_the_table(tmp_path):
    write(tmp_path, {"l.csv": "f,gender,site\n1.png,Male,A\n", "a/1.png": picture(1)})
    assert seen(audited(tmp_path / "l.csv", attributes=["site"])) == [colour(1)]
    write(tmp_path, {"b/1.png": picture(2)})
    with pytest.raises(SnnauditError, match="its images could be in"):
        audited(tmp_path / "l.csv", attributes=["site"])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"readme.txt": ""}, "holds no images"),
        ({"a/1.png": ""}, "no labels found"),
        ({"train/a/1.png": "", "test/a/1.png": ""}, "no labels found"),
        (IMAGES, "separate download"),
        (LABELS, "Pass the one with the labels"),
        (under("a", IMAGES) | under("b", IMAGES) | LABELS, "holds FairFace twice"),
        (
            IMAGES | {"l.csv": LABELS["fairface_label_val.csv"].replace("Black", "Blak")},
            "race Blak",
        ),
        (IMAGES | LABELS | demogpairs("m", "i")[0], "holds demogpairs and fairface"),
        ({"m/Asian_Males.txt": "", "i/a/1.jpg": ""}, "without Asian_Females.txt"),
        ({"l.csv": "path,gender\nx.png,Male\n"}, "found none of its images"),
        ({"broken.parquet": "PAR1"}, "cannot read it as parquet"),
    ],
)
def test_what_is_not_a_data_set_says_why(files, message, tmp_path):
    with pytest.raises(SnnauditError, match=message):
        audited(write(tmp_path / "deep/er/set", files))
