import csv
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from media import assert_same_sets, contents, pattern, save

from sfdl_dask import InputError, ingest
from sfdl_dask.data.ingest.labels import read_labels
from sfdl_dask.data.ingest.lists import read_pairs, read_subjects
from sfdl_dask.data.ingest.readers.manifest import read_manifest
from sfdl_dask.data.store.dataset import experiment_of

CLEAN = "path,subject,set\nx/2.png,007,a\nx/1.png,007,a\nx/é 3.png,NA,a\n"


@pytest.fixture
def folder(tmp_path):
    for n, name in enumerate(("1.png", "2.png", "é 3.png")):
        save(tmp_path / "x" / name, pattern(n))
    return tmp_path


def written(folder, text, name="list.csv"):
    (folder / name).write_bytes(text.encode())
    return folder / name


def test_a_manifest_keeps_its_names_and_order(folder):
    sets = ingest(written(folder, CLEAN, "manifest.csv").parent, folder / "s")
    expected = {"007/a": [pattern(1), pattern(0)], "NA/a": [pattern(2)]}
    assert_same_sets(contents(sets), expected)
    assert sets.subject.values.tolist() == ["007", "NA"]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace("/", "\\"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("path,subject,set", '"File Name",SUBJECT,Set,'),
        "Faces, March,\n\n" + CLEAN.replace("\n", "\n,,\n\n"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("\nx/é", "\npath,subject,set\nx/é"),
        CLEAN.replace("set\n", "set,name\n").replace("a\n", "a,other\n"),
        unicodedata.normalize("NFD", CLEAN),
    ],
)
def test_a_manifest_as_spreadsheets_save_it_reads_as_the_clean_one(folder, text):
    assert read_manifest(written(folder, text)).clips == read_manifest(written(folder, CLEAN)).clips


@given(
    st.text(st.characters(categories=["Lu", "Nd", "P", "Sm"], max_codepoint=255), min_size=1),
    st.sampled_from(",;\t"),
)
def test_any_subject_survives_a_csv_writer(tmp_path_factory, subject, delimiter):
    path = tmp_path_factory.mktemp("manifest") / "m.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows([("path", "subject"), ("a.png", subject)])
    assert read_manifest(path).clips[0].subject == subject


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x/1.png,ann\n", "needs a header"),
        ("path,subject\nx/1.png,\n", "line 2: the subject is missing"),
        ("path,subject\nx/1.png,Doe, Jane\n", "line 2 has more fields"),
        ('path,subject\nx/1.png,"ann\nx/2.png,bob\n', "quote"),
        ("path,subject\nx/1.png,ann\nx/1.png,bob\n", "line 3.*listed already"),
        ("path,subject\nx/1.png,ann\nx/2.png,Ann\n", "line 3: 'Ann' is nearly 'ann'"),
        ("path;subject;x;y;w;h\nx/1.png;ann;1.200;2,5;10;10\n", "'1.200' is ambiguous"),
        ("path,person,label\nx/1.png,a,b\n", "several columns give the subject"),
        ("path,subject\nx/9.png,ann\n", r"x/9\.png: No such file"),
        ("path,subject,set\na.mp4,ann,1\nb.mp4,ann,1\n", "a set by itself"),
        ("path,subject,box\nx/1.png,ann,0.1 0.1 0.5 0.5\n", "Give pixels"),
        ("path,subject,box\nx/1.png,ann,90 90 10 10\n", "outside"),
        ("path,subject,x,y,w,h\nx/1.png,ann,1,2,10,\n", "height is missing"),
        ("path;subject;x;y;w;h\nx/1.png;ann;1,234;2;10;10\n", "two ways"),
    ],
)
def test_an_ambiguous_manifest_names_the_cause(folder, text, message):
    with pytest.raises(InputError, match=message):
        ingest(written(folder, text), folder / "s")


@pytest.mark.parametrize(
    "text",
    [
        "path,subject,x,y,width,height\nbig.png,ann,300,100,16,16",
        "path;subject;left;top;w;h\nbig.png;ann;300,0;100,0;16,0;16,0",
        'path,subject,box\nbig.png,ann,"[300, 100, 16, 16]"',
        "path,subject,x1,y1,x2,y2\nbig.png,ann,300,100,316,116",
    ],
)
def test_a_box_crops_a_scene(tmp_path, text):
    picture = np.random.default_rng(0).integers(0, 256, (200, 400), np.uint8)
    save(tmp_path / "big.png", picture)
    sets = ingest(written(tmp_path, text), tmp_path / "s", size=(16, 16))
    np.testing.assert_array_equal(sets.frames[0], picture[100:116, 300:316])


def test_a_flat_folder_gets_a_manifest_to_fill_in(folder):
    save(folder / "x/=cmd.png", pattern(3))
    with pytest.raises(InputError, match=r"Fill in .*manifest\.csv"):
        ingest(folder / "x", folder / "s")
    manifest = folder / "x/manifest.csv"
    text = manifest.read_text("utf-8-sig")
    assert "\n./=cmd.png," in text
    with pytest.raises(InputError, match="subject is missing"):
        ingest(folder / "x", folder / "s")
    written(
        folder / "x", text.replace("1.png,", "1.png,ann").replace("g,,", "g,bob,"), manifest.name
    )
    sets = ingest(folder / "x", folder / "s")
    assert sets.subject.values.tolist() == ["ann", "bob"]
    assert sets.set_size.values.tolist() == [1, 3]


@pytest.mark.parametrize(
    "text",
    [
        "first,second,same,fold\na/1,a/2,1,0\na/1,007/1,0,1\n",
        "\ufeffMy pairs\r\nFold;Second;First;Same\r\n1;a\\2;a\\1;TRUE\r\n\r\n2;007\\1;a\\1;FALSE",
        "a/1,a/2,yes,5\na/1,007/1,no,10\n",
        "split number, pair number in split, first name, second name, is same:\n"
        "1, 1, a/1, a/2, 1\n2, 1, a/1, 007/1, 0\n",
    ],
)
def test_pair_lists(tmp_path, text):
    pairs = read_pairs(written(tmp_path, text))
    assert pairs.positions(np.array(["007/1", "a/1", "a/2"])).tolist() == [[1, 2], [1, 0]]
    assert (pairs.same.tolist(), pairs.fold.tolist()) == ([True, False], [0, 1])
    assert not pairs.departures
    with pytest.raises(InputError, match="'007/1'"):
        pairs.positions(np.array(["a/1", "a/2"]))


def test_a_stored_pair_list_gets_labels_from_the_subjects(folder):
    manifest = written(folder, "path,subject,set\nx/1.png,a,p\nx/2.png,a,q\nx/é 3.png,b,r")
    sets = ingest(
        manifest, folder / "s", pairs=written(folder, "a/p,a/q.png\np.PNG,r\np,z", "mine.csv")
    )
    pairs = experiment_of(sets.isel(set=[0])).pair_lists["mine.csv"]
    assert (pairs.second.tolist(), pairs.same.tolist()) == (["a/q", "b/r"], [True, False])
    assert "1 of the 3 pairs" in sets.attrs["departures"][0]


@pytest.mark.parametrize(
    ("text", "message"), [("x,y", "not there, such as 'x'"), ("set/0,set/1", "no column 'same'")]
)
def test_a_pair_list_that_cannot_be_used_is_not_stored(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        ingest([[[1.0]], [[2.0]]], tmp_path / "s", pairs=written(tmp_path, text))


def test_what_a_folders_manifest_leaves_out_is_reported(sfdl, folder):
    for name in ("1.png", "11.png", "clip.mp4/1.png", "carol/1.png"):
        save(folder / name, pattern(0))
    written(folder, "path,subject\n11.png,ann\nclip.mp4,ann\nx/1.png,bob", "manifest.csv")
    result = sfdl("ingest", folder, folder / "s")
    assert "3 sets of 2 subjects" in result.out
    assert result.err.partition("Not part of any set:")[2].split() == [
        str(folder / "1.png"),
        str(folder / "carol"),
    ]


@pytest.mark.parametrize(
    "text", ["007\nNA\n", "\ufeff007\r\n\r\nNA", "007, NA", "Subject\n007\nNA", "n;id\n1;007\n2;NA"]
)
def test_subject_lists(tmp_path, text):
    assert read_subjects(written(tmp_path, text)) == ["007", "NA"]


@pytest.mark.parametrize(
    "text",
    [
        "id,target\n0,7\n1,7\n2,9\n",
        "name;person_id\na.jpg;7\nb.jpg;7\nc.jpg;9\n",
        ",0\n0,7\n1,7\n2,9\n",
        "5,7\n3,7\n8,9\n",
        "000001.jpg 7\n000002.jpg 7\n000003.jpg 9\n",
        "img1 7\nimg2 7\nimg3 9\n",
        "7 7 9",
        "7.000000000000000000e+00\n7.000000000000000000e+00\n9.000000000000000000e+00\n",
        "7\u00a0\n\u200b7\x00\n9\t\n",
    ],
)
def test_row_numbers_and_file_names_are_not_labels(tmp_path, text):
    assert read_labels(written(tmp_path, text)) == ["7", "7", "9"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id\n0\n1\n2\n", "not people.*--labels .*list.csv:NAME"),
        ("id,who\n0,7\n1,7\n2,9\n", "also who.*--labels .*list.csv:NAME"),
        ("person,class\n7,a\n7,b\n9,a\n", r"person \(7, 7, ...\), class \(a, b, ...\)"),
        ("name,who\nsmile,7\nwink,7\nsad,9\n", "csv:name or --labels .*csv:who"),
        ("person_id,label\n1,real\n2,real\n3,fake\n", "several columns"),
        ("a.jpg\nb.jpg\n", "lists files"),
    ],
)
def test_labels_that_cannot_be_told_are_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_labels(written(tmp_path, text))


def test_a_column_of_subjects_can_be_chosen(folder):
    path = written(folder, "path,name,who\nx/1.png,1.png,ann\nx/2.png,2.png,ann\n")
    assert read_labels(f"{path}:Who") == ["ann", "ann"]
    with pytest.raises(InputError, match=r"not people.*--labels NAME"):
        ingest(path, folder / "s")
    assert ingest(path, folder / "s", labels="who").subject.values.tolist() == ["ann"]


def test_a_long_list_of_numbered_sets_is_not_lfws(tmp_path):
    pairs = read_pairs(written(tmp_path, "".join(f"{n},{n + 1}\n" for n in range(30))))
    assert pairs.second.tolist() == [str(n + 1) for n in range(30)]


@pytest.mark.parametrize(
    "text",
    [
        "id,name\n1,ann\n1,ann\n2,bob\n",
        "person_id,name\n1,ann\n1,ann\n2,bob\n",
        "id,person\nfirst,ann\nsecond,ann\nthird,bob\n",
    ],
)
def test_ids_beside_the_names_of_people_leave_no_doubt(tmp_path, text):
    assert read_labels(written(tmp_path, text)) == ["ann", "ann", "bob"]
