"""Tables of step times."""

import gzip

import pandas as pd
import pytest

import jitterlab as jl
from jitterlab.recordings.mpi.reading import read_program

WORK = [[1_500_000, 250_000], [2_000_000, 4_000_000]]  # by rank and step
FRAME = pd.DataFrame({"step": [0, 0, 1, 1], "rank": [0, 1, 0, 1], "duration_ms": [1.5, 2, 0.25, 4]})


def work_of(recording):
    return recording.mpi.groupby("rank")["work_ns"].agg(list).tolist()


def read(tmp_path, text, unit=None):
    (path := tmp_path / "steps.csv").write_text(text)
    return read_program(path, unit)


def test_each_row_becomes_a_step_of_its_rank():
    recording = read_program(FRAME)
    assert (recording.quantity, recording.format, recording.ranks) == ("program", "steps", 2)
    assert recording.mpi[["call", "op", "comm"]].drop_duplicates().to_numpy().tolist() == [["step", "step", 0]]
    assert (work_of(recording), recording.warnings) == (WORK, [])


@pytest.mark.parametrize(
    "text",
    [
        "step,rank,time_s\n0,0,0.0015\n0,1,2e-3\n1,0,.00025\n1,1,0.004\n",
        "Rank\tSeconds\tStep\n1\t0.004\t100\n0\t0.00025\t100\n1\t0.002\t20\n0\t0.0015\t20\n",
        "Timings\n\nStep;Rank;Duration (ms)\n-5;1;1,5\n-5;2;2\n0;1;0,25\n0;2;4\n",
        "step,rank,time\n0,0,1.5ms\n0,1,2000 µs\n1,0,2.5e5ns\n1,1,0.004 s\n",
        "step,rank,time\n,,ms\n0,0,1.5\n0,1,2\n1,0,0.25\n1,1,4\n",
        "timestep mpi_rank work_us duration_us\n0 0 1500 9\n0 1 2000 9\n1 0 250 9\n1 1 4000 9\n",
        "step,rank,start_s,force_ms,work_min\n0,0,7,1.5,1\n0,1,7,2,1\n1,0,8,0.25,1\n1,1,8,4,1\n",
    ],
)
def test_a_table_as_people_write_it_gives_the_same_work(tmp_path, text):
    assert work_of(read(tmp_path, text)) == WORK
    assert work_of(jl.read(tmp_path / "steps.csv")) == WORK


def test_workbooks_parquet_and_compressed_files_are_read(tmp_path):
    FRAME.to_excel(tmp_path / "a.xlsx", index=False)
    FRAME.to_parquet(tmp_path / "a.parquet")
    (tmp_path / "a.gz").write_bytes(gzip.compress(FRAME.to_csv().encode("utf-16")))
    for path in tmp_path.iterdir():
        assert work_of(read_program(path)) == work_of(jl.read(path)) == WORK


def test_a_frame_may_have_an_index_and_timedeltas():
    times = FRAME.set_index(["step", "rank"])["duration_ms"]
    assert work_of(read_program(pd.to_timedelta(times, "ms").to_frame("time"))) == WORK


def test_a_unit_is_never_guessed_and_the_files_own_comes_first(tmp_path):
    text = FRAME.rename(columns={"duration_ms": "duration"}).to_csv(index=False)
    with pytest.raises(jl.InputError, match="has no unit.*--program-unit"):
        read(tmp_path, text)
    assert work_of(read(tmp_path, text, "ms")) == work_of(read_program(FRAME, "s")) == WORK


def test_a_last_step_that_a_kill_has_cut_is_left_out(tmp_path):
    recording = read(tmp_path, FRAME.to_csv(index=False) + "2,1,9\n")
    assert work_of(recording) == WORK
    assert "the last step, 2, lacks 1 rank" in recording.notes[0]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("0,0,1\n1,0,1\n1,1,1", "line 2: step 0 has no row for rank 1"),
        ("0,0,1\n0,1,1\n0,0,2", "line 4: step 0 of rank 0 is on line 2 too"),
        ("0,0,1\n0,2,1", "line 3: there is a rank 2, and no row for rank 1"),
        ("0,0,1\n0,1,-1", "line 3.*is negative"),
        ("0,0,1\n0,1,", "line 3.*is no time"),
        ("0,0,1\n0,1,3 apples", "line 3.*is not a number"),
        ("0,0,1\n0,0.5,1", "line 3.*is not a whole number"),
        ("0,0,1e300", "line 2.*is too long"),
        ("0,0,0\n0,1,0", "are all 0"),
        ("", "no rows"),
    ],
)
def test_a_faulty_table_is_refused_with_its_line(tmp_path, rows, message):
    with pytest.raises(jl.InputError, match=message):
        read(tmp_path, f"step,rank,work_ms\n{rows}\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("step,rank,time\n0,0,1ms\n0,1,2\n", "line 3.*has no unit"),
        ("step,rank,pair_ms,bond_ms\n0,0,1,2\n", "both 'pair_ms' and 'bond_ms'"),
        ("step,rank,atoms\n0,0,1\n", "no duration column"),
        ("rank,duration_ms\n0,1\n", "no column step"),
    ],
)
def test_columns_that_leave_a_doubt_are_refused(tmp_path, text, message):
    with pytest.raises(jl.InputError, match=message):
        read(tmp_path, text)


def test_a_table_with_cpus_is_noise_unless_it_is_given_as_a_program(tmp_path):
    assert work_of(read(tmp_path, FRAME.assign(cpu=3).to_csv(index=False))) == WORK
    assert jl.read(tmp_path / "steps.csv").quantity == "stolen"
    assert jl.read(tmp_path / "steps.csv", format="steps").quantity == "program"
    assert jl.read(FRAME, format="csv").quantity == "stolen"
