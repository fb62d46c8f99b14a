import gzip
import json

import pandas as pd
import pytest

import rhohat as rh
from tests.conftest import EXAMPLES, column

FAITHFUL = EXAMPLES / "faithful.csv"


@pytest.fixture
def read(run, tmp_path):
    """The manifest of a histogram of this file content, or the error message."""

    def read(content, *arguments, name="data.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        status, out, err = run("hist", name, "--json", "--bins", 3, *arguments)
        assert status in (0, 2)
        return err if status else json.loads(out)

    return read


@pytest.mark.parametrize("command", ["kde", "hist"])
def test_the_main_job(run, tmp_path, command):
    status, out, _ = run(command, EXAMPLES / "diamonds.csv", "-c", "price", "-o", "price.nc", "--plot", "price.png")
    assert status == 0
    assert all(part in out for part in ("price: 53,940 samples", "█", "q_score 1.00"))
    expected = (rh.kde_build if command == "kde" else rh.hist_density)(column("diamonds.csv", "price"))
    assert rh.load(tmp_path / "price.nc").pdf(1000) == expected.pdf(1000)
    assert (tmp_path / "price.png").read_bytes().startswith(b"\x89PNG")


def test_parquet_with_weights_and_a_mask(run, tmp_path):
    frame = pd.read_csv(FAITHFUL).assign(long=lambda f: f.eruptions > 3)
    frame.to_parquet(tmp_path / "f.parquet")
    _, out, _ = run(
        "kde", "f.parquet", "-c", "eruptions", "-w", "waiting", "--mask", "long", "--json", "--meta", "chan=7"
    )
    expected = rh.kde_build(frame, weights="waiting", mask="long").manifest
    assert [json.loads(out)[key] for key in ("bandwidth", "N", "W")] == [
        expected[key] for key in ("bandwidth", "N", "W")
    ]
    assert json.loads(out)["provenance"]["chan"] == "7"


@pytest.mark.parametrize(
    ("arguments", "field", "value"),
    [
        ("--kernel biweight --h 0.5", "K", "biweight"),
        ("--rule cv", "selection", "cv"),
        ("--support 0, --boundary reflect", "support.boundary", "reflect"),
        ("--support 0,10 --transform probit", "transform.name", "probit"),
        ("--soft-bounds 1.5, --debias", "debias.method", "multiplicative"),
        ("--adaptive balloon --alpha 0.3 --pilot 0.4", "pilot.h0", 0.4),
        ("--noise laplace:0.1 --regularization truncation:0.01", "deconvolution.threshold", 0.01),
        ("--times waiting --tau 20", "weights.tau", 20),
        ("--band 0.9 --band-kind pointwise --n-boot 50 --seed 4", "results.band.seed", 4),
        ("--h-interval 0.9", "results.h_interval.level", 0.9),
    ],
)
def test_options_reach_the_estimate(run, arguments, field, value):
    found = json.loads(run("kde", FAITHFUL, "-c", "eruptions", "--json", *arguments.split())[1])
    for key in field.split("."):
        found = found[key]
    assert found == value
    assert run("kde", FAITHFUL, "-c", "eruptions", *arguments.split())[0] == 0


def test_findings_are_printed_and_saved(run, tmp_path):
    extras = "--modes --levels 0.9 --band 0.95 --at 2,4 --derivative 1 --stderr -o f.parquet --plot f.svg"
    _, out, _ = run("kde", FAITHFUL, "-c", "eruptions", *extras.split())
    assert all(label in out for label in ("modes", "90% region", "95% simultaneous", "at 2.0", "derivative_1"))
    assert {"band_lower", "stderr", "derivative_1"} < set(pd.read_parquet(tmp_path / "f.parquet"))
    assert len(rh.load(tmp_path / "f.parquet").manifest["results"]["hdr"][0]["intervals"]) == 2


@pytest.mark.parametrize(
    ("arguments", "edges"),
    [("--edges 0,3,6", [0, 3, 6]), ("--width 3 --range 0,6", [0, 3, 6]), ("--bins 1", [1.6, 5.1])],
)
def test_ways_to_give_bins(run, arguments, edges):
    assert json.loads(run("hist", FAITHFUL, "-c", "1", "--json", *arguments.split())[1])["edges"] == edges


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-c nope", "'eruptions', 'waiting'"),
        ("", "with -c"),
        ("-c waiting --h -1", "above 0"),
        ("-c waiting --support 0,50", "outside the support"),
        ("-c waiting --support 5", "LO,HI"),
        ("-c waiting --noise pink", "LAW:SCALE"),
        ("-c waiting --plot no/folder.png", "folder exists"),
        ("-c waiting --plot a.doc", "format"),
        ("-c waiting --kernel uniform --plot a.png", "samples"),
    ],
)
def test_bad_input_writes_nothing(run, tmp_path, arguments, message):
    status, out, err = run("kde", FAITHFUL, "-o", "out.nc", *arguments.split())
    assert (status, out, list(tmp_path.iterdir())) == (2, "", [])
    assert message in err


def test_the_input_is_never_overwritten(read, tmp_path):
    (tmp_path / "link.csv").symlink_to("data.csv")
    for name in ("data.csv", "link.csv"):
        assert "never overwritten" in read("x\n1\n2\n", "-o", name)
    assert (tmp_path / "data.csv").read_text() == "x\n1\n2\n"


@pytest.mark.parametrize(
    "content",
    [
        "id,body mass\na,1500.5\nb,2.25\nc,NA\nd,-3\n",
        "\ufeffid,body mass\r\na,1500.5\r\nb,2.25\r\nc,\r\nd,-3",
        "id;body mass\na;1.500,5\nb;2,25\nc;NA\nd;-3\n",
        "sep=;\nid;body mass\na;1 500,5\nb;2,25\nc;\nd;−3\n",
        "id\t Body_Mass \na\t 1500.5\nb\t2.25 \nc\tn/a\nd\t-3\n",
        'Survey, 2024\nTitle,\n\nid,body mass\n\na,"1,500.5"\n,\nb,2.25\n  \nc,NaN\n"d\ne",-3e0\n,\n',
        "body mass\n1500,5\n2,25\nNA\n-3\n",
        "Title\n\nbody mass\n1500.5\n2.25\nNA\n-3\n",
    ],
)
def test_files_as_people_save_them(read, content):
    manifest = read(content, "-c", "body mass")
    assert (manifest["edges"][::3], manifest["counts"], manifest["N_raw"]) == ([-3, 1500.5], [2, 0, 1], 4)


def test_files_without_a_header_or_compressed(read):
    assert read("1\n2\n4\n")["N"] == read("a,1\nb,2\nc,4\n")["N"] == read("5,1\n6,2\n7,4\n", "-c", "2")["N"] == 3
    assert read(gzip.compress(b"x\n1\n2\n4\n"), name="data.csv.gz")["N"] == 3
    assert read("2019,2020\n1,2\n3,5\n", "-c", "2020")["edges"][::3] == [2, 5]


def test_dates(read):
    assert read("t,v\n2024-03-01,1\n2024-03-04 12:00,2\n", "-c", "t")["edges"][-1] == 3.5 * 86400
    content = "t,v\n03/04/2024,1\n05/04/2024,2\n"
    assert "--date-format" in read(content, "-c", "t")
    assert read(content, "-c", "t", "--date-format", "%d/%m/%Y")["edges"][-1] == 2 * 86400


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,x\na,1\n\nb,oops\nc,3\n", "line 4 has 'oops'"),
        ("id,x\na,oops\nb,2\nc,3\n", "line 2 has 'oops'"),
        ("x\n" + "1.5\n" * 5000 + "2,5\n", "line 5002"),
        ("id,x\na,1\nb,2,7\nc,3\nd,4\n", "line 3 has 3 fields"),
        ('id,x\na,"1,234"\nb,"2,345"\n', "--decimal"),
        ("id;x\na;1.234\nb;2.345\n", "--decimal"),
        ("id,x\né,1\nb,2\n".encode("cp1252"), "--encoding"),
        ("id,x\na,1\nb,2\n".encode("utf-16"), "--encoding"),
        ("id,x\na,1\nb,2\nTotal,3\n", "summary"),
        ("x,x\n1,2\n3,4\n", "all named"),
        ("", "empty"),
        ("id,x\n", "data is empty"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_doubtful_files_are_refused(read, content, message):
    assert message in read(content, "-c", "x")


def test_options_settle_the_doubt(read):
    content = 'id,x\né,"1,234"\nb,"2,345"\n'.encode("utf-16")
    assert read(content, "--encoding", "utf-16", "--decimal", ".")["edges"][0] == 1234
    assert read(content, "--encoding", "utf-16", "--decimal", ",")["edges"][0] == 1.234


@pytest.mark.parametrize("name", ["=1+1", "$x_{", "$x_{$", "[red]", "a/b", "\x1b[2Jclear"])
def test_a_name_stays_text(run, tmp_path, name):
    (tmp_path / "d.csv").write_text(f"{name}\n1\n2\n4\n")
    status, out, _ = run("kde", "d.csv", "-o", "out.nc", "--plot", "out.png")
    assert (status, rh.load(tmp_path / "out.nc").manifest["name"]) == (0, name)
    assert out.startswith(name.replace("\x1b", r"\x1b"))
    run("hist", "d.csv", "-o", "out.csv")
    assert name not in (tmp_path / "out.csv").read_text()
