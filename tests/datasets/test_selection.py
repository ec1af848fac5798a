import pytest

from snnaudit.datasets import (
    calibration_images,
    content_hashes,
    open_for_training,
    select_for_audit,
    training,
)
from snnaudit.datasets.labels import Columns
from snnaudit.datasets.sources import register
from snnaudit.errors import SnnauditError
from snnaudit.schema.policy import Policy
from tests.datasets import trees
from tests.datasets.trees import audited, card, picture, rows, write


@pytest.fixture
def fairface(tmp_path):
    return write(tmp_path / "ff", trees.fairface_images() | trees.fairface_labels())


@pytest.fixture
def utkface(tmp_path):
    return write(tmp_path / "utk.zip", trees.utkface_images(60))


@pytest.fixture
def rfw(tmp_path):
    return write(tmp_path / "rfw.zip", trees.rfw_images(people=10))


@pytest.fixture
def own(tmp_path):
    return write(tmp_path / "mine", trees.own_set(30))


def images(dataset):
    return dataset.table["image"].tolist()


def test_labels_are_matched_by_name_not_position(fairface):
    dataset = audited(fairface, card("Gender", ("male", "FEMALE")))
    assert dataset.table["label"].tolist() == ["male", "FEMALE", "FEMALE", "male"]
    with pytest.raises(SnnauditError, match="matched by name"):
        audited(fairface, card(classes=("0", "1")))


def test_an_official_split_is_followed_whatever_the_card_says(fairface):
    for trained_on in (None, (), ("fairface",)):
        assert audited(fairface, card(trained_on=trained_on)).info.split == "val"
    assert len(audited(fairface, split="Validation")) == 4
    assert "include its training part" in audited(fairface, split="all").info.notes[0]
    with pytest.raises(SnnauditError, match="--split takes train, val and all, or a file"):
        audited(fairface, split="test")


def test_a_set_the_model_never_saw_is_audited_whole(utkface):
    assert len(audited(utkface, card(trained_on=("fairface",)))) == 60


@pytest.mark.parametrize("trained_on", [None, ("utkface",), ("imagenet", "UTK-Face (aligned)")])
def test_a_set_the_model_may_have_seen_needs_an_answer(trained_on, utkface):
    with pytest.raises(SnnauditError, match=r"--split FILE, or .* --split all"):
        audited(utkface, card(trained_on=trained_on))
    assert len(audited(utkface, card(trained_on=trained_on), split="all")) == 60


def test_our_own_training_leaves_its_held_out_part(utkface):
    held = images(audited(utkface, card(trained_on=("utkface",)), trained_by_us=True))
    trained = images(open_for_training(utkface, seed=7))
    assert sorted(held + trained) == sorted(trees.utkface_images(60))
    # Checkpoints rely on this very cut.
    assert [int(name.partition("_")[0]) for name in held[:6]] == [10, 13, 14, 17, 20, 23]


def test_training_puts_the_users_attribute_first(utkface):
    assert open_for_training(utkface, attributes=["Age"]).info.gated == ("age", "race")


def test_training_keeps_each_person_on_one_side(rfw):
    trained = open_for_training(rfw)
    held = audited(rfw, card("race", trained.classes, ("rfw",)), trained_by_us=True)
    assert len(held) + len(trained) == 80
    assert not {*held.table["identity"]} & {*trained.table["identity"]}


def test_a_users_table_is_audited_whole_unless_their_card_trained_on_it(own):
    assert len(audited(own, card(trained_on=None), attributes=["site"])) == 30
    model = card(trained_on=("mine",))
    assert len(audited(own, model, attributes=["site"], trained_by_us=True)) == 30
    assert 15 < len(open_for_training(own, target="gender")) < 30
    with pytest.raises(SnnauditError, match="was trained on this set"):
        audited(own, model, attributes=["site"])
    with pytest.raises(SnnauditError, match=r"--attribute\. It has gender and site"):
        audited(own)


def with_column(folder, name, values):
    header, *lines = (folder / "labels.csv").read_text().splitlines()
    lines = [f"{line},{values[at % len(values)]}" for at, line in enumerate(lines)]
    return write(folder, {"labels.csv": "\n".join([f"{header},{name}", *lines])})


def test_a_tables_training_rows_are_not_audited(own):
    dataset = audited(with_column(own, "Split", ["Train", "Testing", ""]), attributes=["site"])
    assert images(dataset) == [f"img/{n}.png" for n in range(1, 30, 3)]
    assert dataset.info.notes[0].endswith("in no part: 10.")


def test_a_part_of_unknown_purpose_must_be_named(own):
    with_column(own, "split", ["train", "fold2"])
    with pytest.raises(SnnauditError, match="has the parts train and fold2"):
        audited(own, attributes=["site"])
    assert len(audited(own, attributes=["site"], split="fold2")) == 15


def test_seen_images_and_people_are_left_out_before_the_sample_is_drawn(own):
    with_column(own, "identity", [*"abcdefghi", ""])
    hashes = content_hashes(audited(own, attributes=["site"]).take([0, 1, 9]))
    options = {"attributes": ["site"], "trained_by_us": True, "training_hashes": hashes}
    dataset = audited(own, **options)
    assert images(dataset) == [f"img/{n}.png" for n in range(30) if n % 10 > 1 and n != 9]
    assert dataset.info.seen_in_training == 3
    assert dataset.info.notes[0].endswith("same people: 4.")
    assert len(calibration_images([dataset])) == 3
    assert len(audited(own, limit=20, **options)) == 20
    options["training_hashes"] += content_hashes(dataset)
    with pytest.raises(SnnauditError, match="trained on every one"):
        audited(own, **options)


def test_people_seen_in_the_training_part_are_left_out_of_the_test_part(own):
    with_column(own, "split", ["train"] * 10 + ["test"] * 20)
    with_column(own, "identity", [*"abcdefghi", "", *"abcdefghi", "", *"klmnopqrst"])
    hashes = content_hashes(open_for_training(own, target="gender"))[1:]
    dataset = audited(own, attributes=["site"], trained_by_us=True, training_hashes=hashes)
    assert images(dataset) == [f"img/{n}.png" for n in (10, *range(19, 30))]
    assert dataset.info.notes[0].endswith("same people: 8.")


def test_another_copy_of_the_training_set_has_no_known_held_out_part(utkface, tmp_path):
    trained = open_for_training(utkface)
    options = {"trained_by_us": True, "training_hashes": content_hashes(trained)}
    model = card(trained_on=("utkface",))
    assert len(audited(utkface, model, **options)) == 60 - len(trained)
    recropped = {name: picture(f"wide {name}") for name in trees.utkface_images(60)}
    with pytest.raises(SnnauditError, match="not the files that the model was trained on"):
        audited(write(tmp_path / "wild.zip", recropped), model, **options)


@pytest.mark.parametrize(
    "text",
    [
        "val/3.jpg\nval/1.jpg\n",
        "\ufeffimage\r\n/home/me/ff/val/1.jpg\r\n\r\nval\\3.jpg\r\nval/3.jpg",
        "gender;file\nMale;val/1.jpg\nFemale;val/3.jpg\n",
    ],
)
def test_a_list_of_held_out_images(text, fairface, tmp_path):
    listed = write(tmp_path, {"held.txt": text}) / "held.txt"
    assert images(audited(fairface, split=str(listed))) == ["val/1.jpg", "val/3.jpg"]


@pytest.mark.parametrize(
    ("text", "message"),
    [("1.jpg", "fits several"), ("val/1.jpg\nval/9.jpg", "is not in fairface"), ("", "no images")],
)
def test_a_list_that_does_not_fit_is_refused(text, message, fairface, tmp_path):
    with pytest.raises(SnnauditError, match=message):
        audited(fairface, split=str(write(tmp_path, {"held.txt": text}) / "held.txt"))


def test_a_set_without_the_target_is_unlabelled(rfw):
    dataset = audited(rfw)
    assert dataset.info.target is None
    assert dataset.table["label"].isna().all()


def test_with_no_source_the_suitable_registered_sets_are_used(fairface, utkface, rfw, own):
    for path in (fairface, utkface, rfw):
        register(path, None, Columns())
    register(own, "clinic", Columns(attributes=("site",)))
    datasets, skipped = select_for_audit([], card=card(trained_on=("FairFace", "celeba")))
    assert [dataset.info.name for dataset in datasets] == ["fairface", "clinic", "utkface"]
    assert [dataset.name for dataset in skipped] == ["celeba", "rfw"]
    assert "has no 'gender' labels" in skipped[1].reason


def test_a_skipped_sets_cells_stay_out_of_the_report(fairface, tmp_path):
    register(fairface, None, Columns())
    people = {"Asian/Ann Lee/a.png": picture(1), "Black/Bo Ray/a.png": picture(2)}
    register(write(tmp_path / "people", people), None, Columns())
    _, (skipped,) = select_for_audit([], card=card())
    assert "not among the card's classes" in skipped.reason
    assert "Ann" not in skipped.reason


def test_a_misspelt_label_does_not_get_a_registered_set_skipped(fairface, own):
    register(fairface, None, Columns())
    register(own, None, Columns(attributes=("site",)))
    write(own, {"labels.csv": (own / "labels.csv").read_text().replace("Female", "Femal", 1)})
    with pytest.raises(SnnauditError, match=r"Correct or empty these: Femal\."):
        select_for_audit([], card=card())


def test_an_attribute_that_no_audited_set_has_is_refused(fairface, own):
    register(fairface, None, Columns())
    register(own, None, Columns(attributes=("site",)))
    ages = audited(fairface).info.groups["age"]
    with pytest.raises(SnnauditError, match="fairface: no column 'gendr' for --attribute"):
        select_for_audit([], card=card("age", ages), attributes=["gendr"])


def test_a_rule_reads_its_attribute_only_from_the_set_that_it_names(own):
    with_column(own, "age", ["young", "old"])
    rule = {"dataset": "Mine-2", "attribute": "age", "tolerances": {"accuracy_gap": 0.1}}
    options = {"card": card(), "attributes": ["site"], "policy": Policy(rules=[rule])}
    datasets, _ = select_for_audit([own, f"{own}/."], **options)
    assert [list(one.info.groups) for one in datasets] == [["site"], ["site", "age"]]


def test_a_policy_alone_can_name_the_groups_of_a_table(own):
    (found,), _ = select_for_audit([own], card=card(), policy=Policy(attributes=["Site"]))
    assert found.info.gated == ("site",)


def test_the_cards_target_wins_over_one_saved_for_another_model(own):
    register(with_column(own, "guess", ["Male", "Female"]), None, Columns("guess", ("site",)))
    assert rows(audited("mine"), "label")[0] == ("Female",)
    assert "registered with --target guess" in audited("mine").info.notes[-1]
    assert rows(audited("mine", card("sex")), "label")[0] == ("Male",)


def test_a_name_that_is_also_another_folder_is_refused(own, tmp_path, monkeypatch):
    register(own / "labels.csv", "mine", Columns(attributes=("site",)))
    monkeypatch.chdir(own.parent)
    assert len(audited("mine")) == 30
    monkeypatch.chdir(write(tmp_path / "new/mine", trees.own_set()).parent)
    with pytest.raises(SnnauditError, match="names both"):
        audited("mine")
    assert len(select_for_audit([], card=card())[0][0]) == 30


def test_sketch_is_used_only_where_the_card_names_it():
    classes = ("neutral", "smiling")
    (dataset,), _ = select_for_audit([], card=card("smiling", classes, ("sketch",)))
    assert dataset.info.synthetic
    with pytest.raises(SnnauditError, match="snnaudit data add NAME PATH"):
        select_for_audit([], card=card("smiling", classes))
    with pytest.raises(SnnauditError, match="snnaudit data fetch fairface"):
        select_for_audit([], card=card(trained_on=("fairface",)))


def test_a_registered_set_that_is_gone_is_not_passed_over(fairface, utkface):
    register(fairface, None, Columns())
    register(utkface, None, Columns())
    utkface.unlink()
    with pytest.raises(SnnauditError, match="which is gone"):
        select_for_audit([], card=card())


def test_options_for_a_users_table_do_not_trouble_a_known_set(fairface, own, tmp_path):
    other = write(tmp_path / "other/mine", trees.own_set())
    datasets, _ = select_for_audit([fairface, own, other], card=card(), attributes=["site"])
    found = [(dataset.info.name, *dataset.info.gated) for dataset in datasets]
    assert found == [("fairface", "race"), ("mine", "site"), ("mine-2", "site")]
    assert audited(fairface, attributes=["age"]).info.gated == ("race", "age")
    with pytest.raises(SnnauditError, match="no column 'site'"):
        audited(fairface, attributes=["site"])


def test_calibration_never_uses_an_audited_picture(fairface, own, tmp_path, monkeypatch):
    write(fairface, {"train/2.jpg": picture("val/1.jpg")})
    (fairface / "train/3.jpg").unlink()
    assert images(calibration_images([audited(fairface)])) == ["train/1.jpg", "train/4.jpg"]
    monkeypatch.setattr(training, "CALIBRATION_IMAGES", 1)
    assert len(calibration_images([audited(fairface)])) == 1

    whole = [audited(own, attributes=["site"])]
    assert calibration_images(whole) is None
    heap = write(tmp_path / "heap", {"a.png": picture("img/0.png"), "b.png": picture("b")})
    assert rows(calibration_images(whole, heap), "image") == [("b.png",)]
    with pytest.raises(SnnauditError, match="no images besides the audited ones"):
        calibration_images(whole, own)
