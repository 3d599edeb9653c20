import math

import pytest

from daskfind import DaskfindError
from daskfind.edits import read_edits

HEADER = "action,ra,dec,freq,comment\n"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (path := tmp_path / "edits.csv").write_text(text, encoding="utf-8", newline="")
        return read_edits(path)

    return read


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "reject,150.5,-2.25,1400500000,bad\n",
        HEADER + 'reject,150.5,-2.25,"1,400,500,000",bad\n',
        "\ufeffAction;RA;Dec;Freq;Comment;;\r\n Reject ;150,5;-2,25;1,4005E+09;bad;;\r\n;;;;;;\r\n",
        "Vetted\n\n# action, ra, dec, freq, comment\n# first night\nreject, 10:02:00, -02:15:00, 1400.5 MHz, bad",
        "comment\tfreq (GHz)\tDEJ2000\tRAJ2000\taction\nbad\t1.4005\t−2.25\t150.5\treject\n",
        "action,l,b,cz,comment\nreject,241.829466,39.734564,4261.0455,bad\n",
    ],
)
def test_the_forms_that_people_type_and_save_are_one_edit(read, text):
    (edit,) = read(text)
    assert (edit.action, edit.comment) == ("reject", "bad")
    assert (edit.ra, edit.dec) == pytest.approx((150.5, -2.25), abs=1e-4)
    assert edit.freq == pytest.approx(1400.5e6, abs=10)


@pytest.mark.parametrize(
    ("cell", "comment"),
    [
        ("007", "007"),
        ("none", "none"),
        ("RFI, surely", "RFI, surely"),
        ('"two\n# lines, ""quoted"""', 'two\n# lines, "quoted"'),
        ("'=1+1", "=1+1"),
        ("''-x", "'-x"),
        ("'tis 5″ from NGC 1", "'tis 5″ from NGC 1"),
    ],
)
def test_a_comment_is_text(read, cell, comment):
    first, second = read(f"{HEADER},1,2,1.4e9,{cell}\naccept,1,2\n")
    assert (first.action, first.comment, second.comment) == ("", comment, "")
    assert math.isnan(second.freq) and second.line == 3 + comment.count("\n")


def test_a_header_alone_is_no_edits(read):
    assert read(HEADER) == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("reject,1,2,1.4e9\n", "names of its columns"),
        (HEADER + "delete,1,2,1.4e9,\n", "line 2 has the action 'delete'"),
        (HEADER + "reject,,2,1.4e9,\n", "line 2 has no position"),
        (HEADER + "reject,1,2,1400.5,\n", "as in 1400.5 MHz"),
        (HEADER + "reject,1,2,1,400,500,000,\n", "line 2 has the frequency 1 Hz"),
        (HEADER + "reject,1,2,soon,\n", "line 2 has 'soon'"),
        (HEADER + "reject,1,200,1.4e9,\n", "not a position"),
        (HEADER + "merge,1,2,1.4e9,\n", "line 2 is a merge without a group"),
        (HEADER + 'reject,1,2,1.4e9,"open\nreject,3,4,1.4e9,\n', "line 2 opens a quotation mark"),
        ("action,ra,dec,comment\nreject,1,2,\n", "no column freq"),
        ("action,ra,dec,freq,comment,group\nreject,1,2,1.4e9,a,b,c\n", "line 2 has more cells"),
    ],
)
def test_a_fault_names_its_line(read, text, message):
    with pytest.raises(DaskfindError, match=message):
        read(text)
