"""Miniature copies of the data sets, with their real naming and, where at hand, real lists."""

import shutil
import tarfile

import numpy as np
import pytest
from media import assert_same_sets, contents, difference, faces, pattern, save, scene, write_video
from scipy.io import savemat

from sfdl_dask import InputError, ingest
from sfdl_dask.data.ingest.clips import Request
from sfdl_dask.data.ingest.lists import read_pairs, read_subjects
from sfdl_dask.data.ingest.probes import read_probes
from sfdl_dask.data.ingest.readers.layouts import read_source
from sfdl_dask.data.store.dataset import experiment_of

VIDEOS = ["AJ_Cook/0", "AJ_Cook/2", "Sadie_Frost/1", "Sadie_Frost/10"]
NUMBERS = [98, 99, 101]
YTF_FACES = {
    v: np.array([pattern([i, n], (30, 30)) for n in NUMBERS]) for i, v in enumerate(VIDEOS)
}
HEADER = "split number, pair number in split, first name, second name, is same:"


@pytest.fixture(scope="module")
def ytf(tmp_path_factory):
    root = tmp_path_factory.mktemp("download") / "YouTubeFaces"
    for name, frames in YTF_FACES.items():
        person, video = name.split("/")
        for n, face in zip(NUMBERS, frames, strict=True):
            aligned = np.pad(face, 18, "edge")
            save(root / f"aligned_images_DB/{name}/aligned_detect_{video}.{n}.jpg", aligned)
            whole = np.pad(face, ((n, 9), (250, 20)), "edge")
            save(root / f"frame_images_DB/{name}/{video}.{n}.jpg", whole)
            with (root / f"frame_images_DB/{person}.labeled_faces.txt").open("a") as file:
                file.write(f"{person}\\{video}\\{video}.{n}.jpg,0,265,{n + 15},30,30,0.0,1\r\n")
        (folder := root / "descriptors_DB" / person).mkdir(parents=True, exist_ok=True)
        for prefix, offset in (("", 100), ("aligned_", 0)):
            lbp = frames[:, 0].T + float(offset)
            variables = {"VID_DESCS_LBP": lbp, "VID_DESCS_CSLBP": lbp[:5]}
            savemat(folder / f"{prefix}video_{video}.mat", variables)
    (root / "frame_images_DB/Nobody.labeled_faces.txt").write_text("")
    (root / "meta_data").mkdir()
    splits = np.array([[[1, 2, 1], [1, 3, 0]], [[3, 4, 1], [4, 2, 0]]]).transpose(1, 2, 0)
    names = np.array(VIDEOS, object)[:, None]
    savemat(root / "meta_data/meta_and_splits.mat", {"video_names": names, "Splits": splits})
    with tarfile.open(f"{root}.tar.gz", "w:gz") as archive:
        archive.add(root, root.name)
    return root


@pytest.mark.parametrize("layout", [None, "ytf-frames", "ytf-cslbp"])
def test_ytf_unpacked_and_from_its_archive(ytf, tmp_path, layout):
    sets = ingest(ytf.parent, tmp_path / "s", layout=layout)
    found = contents(sets)
    assert list(found) == VIDEOS
    for name, frames in YTF_FACES.items():
        assert difference(found[name], frames[:, 0, :5] if layout == "ytf-cslbp" else frames) < 1
    archived = ingest(f"{ytf}.tar.gz", tmp_path / "t", layout=layout)
    assert_same_sets(contents(archived), found)
    for experiment in map(experiment_of, (sets, archived)):
        (pairs,) = experiment.pair_lists.values()
        assert pairs.positions(sets.set.values).tolist() == [[0, 1], [0, 2], [2, 3], [3, 1]]
        assert (pairs.same.tolist(), pairs.fold.tolist()) == ([True, False] * 2, [0, 0, 1, 1])
        assert (experiment.protocol, experiment.paper) == ("ytf", {"sfdl": {"n_atoms": 40}})
        assert "eye coordinates" in experiment.departures[0]


def test_an_aligned_video_is_cropped_alike_as_a_probe(ytf, tmp_path):
    sets = ingest(ytf / "aligned_images_DB", tmp_path / "s", size=(20, 20))
    assert sets.frame_number.values.tolist() == NUMBERS * 4
    assert "Frames are 20x20; the paper's are 30x30." in sets.attrs["departures"]
    probe = read_probes(ytf / "aligned_images_DB/AJ_Cook/2", sets.attrs["recipe"])
    assert probe.digests[0] == sets.digest.values[1]


def test_corrected_labels_are_a_recorded_departure(ytf, tmp_path):
    corrected = tmp_path / "splits_corrected.txt"
    corrected.write_text(f"{HEADER}, corrected\n1, 1, AJ_Cook/0, AJ_Cook/2, 1, 0\n")
    sets = ingest(ytf, tmp_path / "s", pairs=corrected)
    assert sets.pair_same.values.tolist() == [False]
    assert "Corrected labels are used, which change 1 pairs." in sets.attrs["departures"]


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_a_cut_archive_is_refused(ytf, tmp_path, mode):
    with tarfile.open(path := tmp_path / "ytf.tar", mode) as archive:
        archive.add(ytf / "aligned_images_DB", "aligned_images_DB")
    with tarfile.open(path) as archive:
        last_header = archive.getmembers()[-1].offset
    whole = path.read_bytes()
    for length in (len(whole) // 2, last_header) if mode == "w" else (len(whole) // 2, -4):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match="cut short"):
            ingest(path, tmp_path / "s", skip_bad=True)


def test_the_real_ytf_list_in_both_forms(shared, ytf, tmp_path):
    real = shared / "data/protocols/ytf_splits.txt"
    pairs = read_pairs(real)
    assert np.bincount(2 * pairs.fold + pairs.same).tolist() == [250] * 20
    names = np.array(read_subjects(shared / "data/protocols/ytf_video_names.txt"))
    rows = np.column_stack([pairs.positions(names) + 1, pairs.same]).reshape(10, 500, 3)
    variables = {"video_names": names.astype(object), "Splits": rows.transpose(1, 2, 0)}
    savemat(tmp_path / "meta.mat", variables)
    again = read_pairs(tmp_path / "meta.mat")
    for column in ("first", "second", "same", "fold"):
        np.testing.assert_array_equal(getattr(again, column), getattr(pairs, column))

    for name in ("Sadie_Frost/1", "Sadie_Frost/5"):
        shutil.copytree(
            ytf / "aligned_images_DB/AJ_Cook/0", tmp_path / "d/aligned_images_DB" / name
        )
    shutil.copy(real, tmp_path / "d/splits.txt")
    sets = ingest(tmp_path / "d", tmp_path / "s")
    assert sets.pair_second.values.tolist() == ["Sadie_Frost/5"]
    assert any("4999 of the 5000 pairs" in text for text in sets.attrs["departures"])


def test_cox_s2v(tmp_path):
    ids = ["20110318_0004", "20110318_0005"]
    for subject in ids:
        save(tmp_path / f"d/COX-S2V-Still/{subject}_0000.JPG", pattern(0, (240, 192)))
        for video in range(1, 5):
            for n in (9, 10):
                path = f"d/COX-S2V-Video/video{video}/{subject}/{subject}_{n}.bmp"
                save(tmp_path / path, pattern(n, (60, 48)))
    sets = ingest(tmp_path / "d", tmp_path / "s")
    assert sets.attrs["protocol"] == "cox-s2v"
    assert sets.subject.values.tolist() == np.repeat(ids, 5).tolist()
    assert sets.scenario.values.tolist() == ["still", "video1", "video2", "video3", "video4"] * 2
    assert difference(sets.frames[:3], [pattern(n, (120, 96)) for n in (0, 9, 10)]) < 2
    for still in tmp_path.glob("d/COX-S2V-Still/*"):
        still.rename(still.with_name(f"x{still.name[4:]}"))
    with pytest.raises(InputError, match=r"Expected stills named.*Found stills of \['x0318"):
        ingest(tmp_path / "d", tmp_path / "t")


def test_cox_face_db_with_its_real_partitions(shared, tmp_path):
    lists = shutil.copytree(shared / "data/protocols/cox_face_db", tmp_path / "d/partitions")
    rows = (lists / "sub_id_list.csv").read_text("utf-8-sig").splitlines()
    ids = [rows[n - 1].split()[1] for n in (1, 455, 503)]
    for version, size in (("face_48_60", (60, 48)), ("face_32_40", (40, 32))):
        data = tmp_path / "d/data1" / version
        for subject in ids:
            save(data / f"still/{subject}_0000.bmp", pattern(0, size))
            for camera in ("cam1", "cam2", "cam3"):
                save(data / f"video/{camera}/{subject}/{subject}_1.bmp", pattern(1, size))
    for source, size in (("d", (60, 48)), ("d/data1/face_32_40", (40, 32))):
        sets = ingest(tmp_path / source, tmp_path / "s", overwrite=True)
        experiment = experiment_of(sets)
        assert (experiment.protocol, sets.frames.shape[1:]) == ("cox-face-db", size)
        assert len(experiment.splits) == 10
        assert all((train ^ test).all() for train, test in experiment.splits.values())
        assert experiment.splits["0"].train[4:].tolist() == [False] * 4 + [True] * 4


@pytest.mark.parametrize(
    "ids", ["1, 71\n2, 72\n3, 73", "Subjects\n\nrow;id;\n1;71;\n2;72;\n3;73;", "71\n72\n73"]
)
def test_cox_partitions_name_the_same_people_however_the_list_is_saved(tmp_path, ids):
    for subject in (71, 72, 73):
        save(tmp_path / f"d/still/{subject}_0000.bmp", pattern(0))
        save(tmp_path / f"d/video/cam1/{subject}/{subject}_1.bmp", pattern(1))
    for name, text in {"sub_id": ids, "train_sub": "2", "test_sub": "3;1"}.items():
        (tmp_path / f"d/{name}_list.csv").write_text(text)
    sets = ingest(tmp_path / "d", tmp_path / "s")
    train, test = (set(sets.subject.values[mask]) for mask in experiment_of(sets).splits["0"])
    assert (train, test) == ({"72"}, {"71", "73"})


def filmed(person, left=20):
    pytest.importorskip("av"), pytest.importorskip("cv2")
    return [scene((face, left, 20, 72), size=(112, 200)) for face in faces()[person][:3]]


def test_ytc_follows_the_listed_face(tmp_path):
    both = np.maximum(filmed(0), [scene((f, 130, 30, 56), size=(112, 200)) for f in faces()[1][:3]])
    for name in ("0188_03_021_al_pacino.avi", "0189_03_022_al_pacino.avi"):
        write_video(tmp_path / "d" / name, both, codec="mpeg4")
    (tmp_path / "d/clips.csv").write_text("filename,pos-x,pos-y\n03_al_pacino_03_022.avi,158,58")
    sets = ingest(tmp_path / "d", tmp_path / "s")
    assert (sets.attrs["protocol"], sets.attrs["paper"]) == ("ytc", {"sfdl": {"n_atoms": 35}})
    assert sets.set.values.tolist() == ["al_pacino/03_021", "al_pacino/03_022"]
    assert sets.frames.shape == (6, 30, 30)
    assert difference(*contents(sets).values()) > 5


@pytest.mark.parametrize("renumbered", [False, True])
def test_every_real_ytc_name_is_understood(shared, tmp_path, renumbered):
    rows = shutil.copy(shared / "data/protocols/ytc_clips.csv", tmp_path / "clips.csv").read_text()
    for n, row in enumerate(rows.splitlines()[1:], 1):
        _, *name, video, clip = (file := row.split(",")[0])[:-4].split("_")
        (tmp_path / (f"{n:04}_{video}_{clip}_{'_'.join(name)}.avi" if renumbered else file)).touch()
    clips = read_source(tmp_path, Request()).clips
    assert (len({c.name for c in clips}), len({c.subject for c in clips})) == (1910, 47)
    assert all(clip.content.start for clip in clips)


def test_honda(tmp_path):
    for path in (
        "Training/videos/behzad/behzad",
        "Testing/videos/behzad/behzad1",
        "Testing/videos/chia2",
    ):
        write_video(tmp_path / f"d/{path}.avi", filmed(0), codec="mpeg4")
    sets = ingest(tmp_path / "d", tmp_path / "s")
    assert (sets.attrs["protocol"], sets.frames.shape) == ("honda", (9, 30, 30))
    assert sets.subject.values.tolist() == ["behzad", "behzad", "chia"]


def test_mobo_takes_the_camera_that_sees_faces(tmp_path):
    for walk in ("slowWalk", "ball", "bgImage"):
        for n, pixels in enumerate(filmed(0)):
            save(tmp_path / f"d/moboJpg/04002/{walk}/vr07_7/im07_{n}.jpg", pixels)
            save(tmp_path / f"d/moboJpg/04002/{walk}/vr03_7/im03_{n}.jpg", scene())
    sets = ingest(tmp_path / "d", tmp_path / "s")
    assert (sets.attrs["protocol"], sets.frames.shape) == ("mobo", (6, 30, 30))
    assert sets.set.values.tolist() == ["04002/ball", "04002/slowWalk"]
    assert "vr07_7" in sets.attrs["departures"][0]


def test_a_named_layout_says_what_it_expected_and_found(tmp_path):
    save(tmp_path / "d/ann/a/1.png", pattern(0))
    with pytest.raises(InputError, match=r"Expected moboJpg.*found \['ann'\]"):
        ingest(tmp_path / "d", tmp_path / "s", layout="mobo")
    with pytest.raises(InputError, match="Did you mean 'cox-s2v'"):
        ingest(tmp_path / "d", tmp_path / "s", layout="coxs2v")
