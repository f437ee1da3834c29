"""Published files, on small generated files in their formats."""

import json
import pickle
import random
import re
import warnings

import lmdb
import numpy as np
import pytest
import torch
from helpers import command, fake_prepared, woah_folder, write_jsonl
from torchvision.models import resnet34

from memeutils import UserError
from memeutils.data import Meme, load_dataset
from memeutils.data.demo import photograph, view, write
from memeutils.preprocess import Pipeline
from memeutils.preprocess.people import FAIRFACE_FILES
from memeutils.preprocess.published import read_npy
from memeutils.preprocess.regions import FASTER_RCNN_FILE, FasterRcnn
from memeutils.settings import resolve
from memeutils.training.build import checkpoint_file, new_network
from memeutils.training.plan import plan


@pytest.fixture
def image(tmp_path):
    picture = photograph("astronaut").crop((100, 0, 350, 250))
    write(picture, "lift off", (0, 0, 250, 250), top=False)
    picture.save(tmp_path / "01234.png")
    return tmp_path / "01234.png"


def pipeline_for(folder, **overrides):
    return Pipeline(resolve("quick", {"assets": str(folder), "ocr": "rapidocr", **overrides}))


@pytest.mark.slow
def test_fairface_from_a_file(image, tmp_path):
    network = resnet34(num_classes=18)
    network.fc.weight.data.zero_()
    network.fc.bias.data = torch.eye(18)[2] + torch.eye(18)[8] + 9 * torch.eye(18)[12]
    torch.save(network.state_dict(), tmp_path / FAIRFACE_FILES[0])
    pipeline = pipeline_for(tmp_path)
    assert pipeline.stages(image, "").demographics["tags"][0] in (
        ("Latino_Hispanic", "Female"),
        ["Latino_Hispanic", "Female"],
    )
    assert "stand-in" not in pipeline.describe([])["perceived race and gender"]


@pytest.mark.slow
def test_lama_from_a_file(image, tmp_path):
    class Green(torch.nn.Module):
        def forward(self, picture, mask):
            assert picture.shape[2] % 8 == 0 and picture.shape[3] % 8 == 0 and bool(picture.max() <= 1)
            return torch.cat([0 * mask, mask, 0 * mask], dim=1)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.jit.script(Green()).save(str(tmp_path / "big-lama.pt"))
    stages = pipeline_for(tmp_path, inpaint="lama").stages(image, "")
    cleaned = np.asarray(stages.cleaned)
    assert stages.mask.any() and (cleaned[stages.mask] == (0, 255, 0)).all()
    assert np.array_equal(cleaned[~stages.mask], np.asarray(stages.resized)[~stages.mask])


@pytest.mark.slow
def test_faster_rcnn_from_a_file_with_its_old_key_names(tmp_path):
    torch.manual_seed(0)
    network = FasterRcnn.empty_network(64)
    old = {
        re.sub(r"(_blocks\.\d)\.0\.|(rpn\.head\.conv)\.0\.0\.", r"\1\2.", key): value
        for key, value in network.state_dict().items()
    }
    assert "rpn.head.conv.weight" in old and "backbone.fpn.inner_blocks.0.weight" in old
    torch.save(old, tmp_path / FASTER_RCNN_FILE)
    detector = pipeline_for(tmp_path, detector_size=64).backends.detector
    found = detector(view("coffee", (90, 70), random.Random(0)))
    assert torch.equal(detector.network.rpn.head.conv[0][0].weight, old["rpn.head.conv.weight"])
    assert len(found.names) == len(found.boxes) and found.vectors(np.array([[0, 0, 40, 40]])).shape == (1, 2048)


@pytest.mark.parametrize(
    ("stage", "backend"),
    [("inpaint", "lama"), ("demographics", "fairface"), ("detector", "faster-rcnn"), ("entities", "published")],
)
def test_a_chosen_back_end_never_falls_back(stage, backend, tmp_path):
    with pytest.raises(UserError, match="--assets"):
        pipeline_for(tmp_path, **{stage: backend})


@pytest.mark.slow
@pytest.mark.parametrize("ocr", ["fast", "auto"])
def test_entity_box_and_ocr_files_stand_in_for_their_stages(ocr, image, tmp_path):
    row = {"id": 1234, "img": "img/01234.png", "text": "a b", "text_char_partition_id": [1, 1, 0]}
    row |= {
        "image_partition": [[0, 0, 100, 250, 1], [100, 0, 250, 250, 1]],
        "partition_description": [["Flag"], ["Suit", "NASA"]],
    }
    write_jsonl(tmp_path / "dev.entity.jsonl", [row])
    box = {"xmin": 0.2, "ymin": 0.0, "xmax": 0.8, "ymax": 1.0, "score": 0.9, "class_name": "Woman", "class_id": 1}
    for name, tags in {"race": {"race": "Indian", "gender": "Female"}, "emotion": {"emotion": "Sad"}}.items():
        (tmp_path / f"box_annos.{name}.json").write_text(
            json.dumps([{"img_name": "01234.png", "boxes_and_score": [box | tags]}])
        )
    (tmp_path / "ocr.box.json").write_text(
        json.dumps({"01234.png": [[[[9, 9], [90, 9], [90, 30], [9, 30]], "given", 0.9]]})
    )
    pipeline = pipeline_for(tmp_path, ocr=ocr)
    found = pipeline.prepare(image, "a b")
    assert (found.entities, found.caption_patches, found.regions) == (
        (("Flag",), ("Suit", "NASA")),
        (1, 1, 0),
        ((50, 0, 200, 250),),
    )
    assert [(p.box, p.race, p.emotion) for p in found.people] == [((50, 0, 200, 250), "Indian", "Sad")]
    assert pipeline.prepare(image).caption == "given"
    described = pipeline.describe([Meme("1", image)])
    assert described["entities"] == described["patches"] == "published: dev.entity.jsonl"


@pytest.mark.slow
def test_face_boxes_file(image, tmp_path):
    faces = {"face_boxes": [[80, 70, 170, 170]], "face_race": ["Black"], "face_gender": ["Male"]}
    (tmp_path / "face_race_boxes.json").write_text(json.dumps({"01234.png": faces}))
    [person] = pipeline_for(tmp_path, emotion="off", entities="off").prepare(image, "").people
    assert (person.face, person.race) == ((80, 70, 170, 170), "Black")


@pytest.mark.slow
def test_joined_tags_and_images_that_they_do_not_cover(image, tmp_path, demo):
    write_jsonl(
        tmp_path / "published_tags.jsonl",
        [{"img": "01234.png", "entity": "Space Suit", "race": "Southeast Asian Male Latino_Hispanic Female"}],
    )
    pipeline = pipeline_for(tmp_path, entities="published", demographics="published", emotion="off")
    memes = [Meme("1", image, ""), demo.memes[0]]
    covered, other = pipeline.prepare_all(memes).values()
    assert covered.entities == (("Space Suit",),) and not any(other.entities)
    assert [(p.race, p.gender) for p in covered.people] == [("Southeast Asian", "Male"), ("Latino_Hispanic", "Female")]
    assert "for 1 of 2 images; the others: none" in pipeline.describe(memes)["entities"]


@pytest.mark.slow
@pytest.mark.parametrize("separate", [False, True])
def test_precomputed_features(image, tmp_path, separate):
    features = np.arange(2, dtype=np.float32)[:, None].repeat(2048, axis=1)
    info = {
        "bbox": np.array([[0, 0, 100, 100], [200, 0, 500, 500]], np.float32),
        "image_width": 500,
        "image_height": np.int64(500),
    }
    np.save(tmp_path / "01234.npy", features if separate else info | {"features": features})
    if separate:
        np.save(tmp_path / "01234_info.npy", info)
    pipeline = pipeline_for(tmp_path, entities="off", demographics="off")
    found = pipeline.prepare(image, "")
    assert found.regions == ((0, 0, 50, 50), (100, 0, 250, 250)) and np.array_equal(found.features().regions, features)
    assert found.features().whole == pytest.approx(0.5)
    with pytest.raises(UserError, match="have no other.npy"):
        pipeline.prepare_all([Meme("2", tmp_path / "other.png")])


def test_a_features_file_that_holds_code_is_not_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    with (tmp_path / "trap.npy").open("wb") as stream:
        np.lib.format.write_array_header_1_0(stream, {"descr": "|O", "fortran_order": False, "shape": ()})
        pickle.dump(Trap(), stream)
    with pytest.raises(UserError, match="would run .*open"):
        read_npy(tmp_path / "trap.npy")
    assert not (tmp_path / "ran").exists()


def write_lmdb(folder, entries, protocol=4):
    folder.mkdir(parents=True)
    with lmdb.open(str(folder), lock=False) as database, database.begin(write=True) as writing:
        for key, value in {**entries, b"keys": list(entries)}.items():
            writing.put(key, pickle.dumps(value, protocol))
    return folder / "data.mdb"


@pytest.mark.slow
@pytest.mark.parametrize("protocol", [2, 5])
def test_mmfs_features_are_read_from_their_lmdb_which_is_left_as_it_was(image, tmp_path, protocol):
    features = np.random.default_rng(protocol).random((2, 2048)).astype(np.float16).astype(np.float32)
    item = {"features": features, "bbox": np.array([[0.0, 0, 100, 100], [200, 0, 500, 500]]), "objects": None}
    entries = {b"01234": item | {"image_width": 500, "image_height": 500}}
    file = write_lmdb(tmp_path / "features" / "detectron.lmdb", entries, protocol)
    pipeline = pipeline_for(tmp_path, entities="off", demographics="off")
    found = pipeline.prepare(image, "")
    assert found.regions == ((0, 0, 50, 50), (100, 0, 250, 250)) and np.array_equal(found.features().regions, features)
    assert pipeline.describe([])["regions"] == "precomputed LMDB features" and list(file.parent.iterdir()) == [file]


def test_an_lmdb_that_is_cut_short_or_holds_code_is_refused(tmp_path):
    file = write_lmdb(tmp_path / "cut" / "a.lmdb", {b"1": {"features": np.zeros((9, 2048))}})
    file.write_bytes(file.read_bytes()[:20_000])
    write_lmdb(tmp_path / "code" / "a.lmdb", {b"1": {"features": print}})
    for folder, fault in {"cut": "cut short", "code": "would run"}.items():
        with pytest.raises(UserError, match=fault):
            pipeline_for(tmp_path / folder).describe([])


@pytest.mark.slow
def test_prompthates_tags_are_read_and_a_file_that_is_not_used_is_named(image, tmp_path, capsys):
    row = {"img": "01234.png", "clean_sent": "a b", "label": 0, "entity": "Space Suit", "race": "White Female"}
    (assets := tmp_path / "assets" / "domain_splits").mkdir(parents=True)
    (assets / "mem_train.json").write_text(json.dumps([row]))
    (assets / "tags.txt").write_text("")
    status, [found], said = command(capsys, "preprocess", image, "--assets", assets.parent, "-p", "ocr", "rapidocr")
    assert (status, found["entities"]) == (0, ["Space Suit"]) and "White" in [x["race"] for x in found["people"]]
    assert "tags.txt" in said and "mem_train" not in said


def test_a_sweep_names_an_unused_file_before_it_trains(tmp_path, capsys):
    (assets := tmp_path / "assets").mkdir()
    (assets / "features_2020_10_01.tar.gz").write_text("")
    arguments = ["train", "--system", "constant", "--assets", assets, "--out", tmp_path / "out"]
    assert "not used here: features_2020_10_01.tar.gz" in command(capsys, *arguments)[2]


def test_woahs_test_file_ends_in_jsonl(tmp_path, demo_targets):
    folder = woah_folder(tmp_path / "data", demo_targets)
    assert (folder / "annotations" / "test.jsonl").exists() and len(
        load_dataset("woah", folder).unlabelled["test"]
    ) == 6


@pytest.mark.parametrize(
    ("system", "right", "wrong"),
    [
        ("visualbert-coco", "visual_bert.pretrained.coco_train_val.tar.gz", "visual_bert.pretrained.coco.tar.gz"),
        ("vilbert-cc", "vilbert.pretrained.cc.original/model.pth", "vilbert.pretrained.cc.full/model.pth"),
        ("ernie-vil", "ernie-vil-large.npz", "ernie-vil-large-vcr.npz"),
        ("ernie-vil", "ernie.npz", "ernie-vcr.npz"),
    ],
)
def test_the_pre_trained_checkpoint_is_found_under_its_published_name(system, right, wrong, tmp_path):
    for name in (right, wrong):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert checkpoint_file(system, resolve("cpu", {"assets": str(tmp_path)})) == tmp_path / right


@pytest.mark.parametrize(("word", "found"), [("auto", True), ("Auto", True), ("none", False), ("None", False)])
def test_the_words_for_a_checkpoint_mean_the_same_in_any_letter_case(word, found, tmp_path):
    (tmp_path / "uniter-base.pt").touch()
    settings = resolve("cpu", {"assets": str(tmp_path), "checkpoint": word})
    assert checkpoint_file("uniter", settings) == (tmp_path / "uniter-base.pt" if found else None)


@pytest.mark.slow
def test_ernie_vils_first_region_is_the_mean_of_the_others(tiny):
    network, seen = new_network("ernie-vil", plan("ernie-vil", "demo", overrides={"encoder": tiny}).settings, [0.5]), []
    network.model.appearance.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    network.model(network.batcher(network.batcher.examples([fake_prepared(regions=2), fake_prepared(regions=4)])))
    assert seen[0].shape[1] == 5 and torch.allclose(seen[0][0, 0], seen[0][0, 1:3].mean(dim=0))
