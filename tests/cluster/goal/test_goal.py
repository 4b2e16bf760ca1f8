import re

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jitterlab as jl
from jitterlab.cluster.goal.schedule import Schedule

RULES = pytest.mark.parametrize("rules", ["default", "loggopsim"])


@pytest.fixture
def goal(tmp_path):
    def write(*blocks):
        body = "".join(f"rank {rank} {{\n{block.replace('; ', chr(10))}\n}}\n" for rank, block in enumerate(blocks))
        (tmp_path / "a.goal").write_text(f"num_ranks {len(blocks)}\n{body}")
        return tmp_path / "a.goal"

    return write


def finishes(path, noise=None, **options):
    return jl.scale(noise, goal=path, **options).tables["ranks"]["finish_ns"].tolist()


def trace(*events, span_ns):
    return jl.Recording(events=pd.DataFrame(events, columns=["start_ns", "duration_ns"]), span_ns=span_ns)


def test_every_reference_case_matches_loggopsim_to_the_nanosecond(reference):
    folder = reference / "loggops"
    cases = pd.read_csv(folder / "results.csv", keep_default_na=False)
    assert len(cases) == 42
    for case in cases.itertuples():
        options = {"network": {key: getattr(case, key) for key in "LogGOS"}, "rules": "loggopsim"}
        noise = folder / case.noise_file if case.noise_file else None
        found = finishes(folder / case.file, noise, offsets=case.offsets_ns.split() or None, **options)
        assert found == [int(time) for time in case.finish_ns.split()], case.file


@RULES
def test_one_message(goal, rules):
    assert finishes(goal("send 101b to 1", "recv 101b from 0"), rules=rules) == [1500, 6100]


@RULES
def test_tags_and_wildcards_choose_the_message(goal, rules):
    """The message with tag 2 is sent late, and only it lets the long calc begin."""
    sender = "a: send 1b to 1 tag 1; w: calc 50000; w requires a; b: send 1b to 1 tag 2; b requires w"
    receiver = "x: recv 1b from -1 tag 2; y: recv 1b from 0 tag -1; c: calc 100000; c requires x"
    assert finishes(goal(sender, receiver), rules=rules)[1] == 157_000


@RULES
def test_irequires_waits_only_for_the_start(goal, rules):
    receiver = "r: recv 1b from 0; c: calc 1000; c {} r"
    times = [
        finishes(goal("send 1b to 1", receiver.format(word)), rules=rules)[1] for word in ("irequires", "requires")
    ]
    assert times == [5500, 6500]


@pytest.mark.parametrize(
    ("blocks", "default", "loggopsim"),
    [
        (["send 0b to 1", "recv 0b from 0"], 5500, 5494),
        (["a: calc 1000; b: calc 500 cpu 1; b requires a"], 1500, 1000),
        (["send 70001b to 1", "c: calc 900000; r: recv 70001b from 0; r requires c"], 1_324_000, 1_321_500),
    ],
)
def test_loggopsims_quirks_are_kept_apart(goal, blocks, default, loggopsim):
    assert [max(finishes(goal(*blocks), rules=rules)) for rules in ("default", "loggopsim")] == [default, loggopsim]


def test_under_loggopsims_rules_an_empty_message_gets_the_smaller_of_two_refunds(goal):
    assert finishes(goal("send 0b to 1", "recv 0b from 0"), rules="loggopsim", network="O=1") == [1499, 5499]


def test_under_loggopsims_rules_a_late_rendezvous_releases_its_ranks_sends_before_its_calcs(goal):
    """The receive's start frees a calc and its end a send, with the sender's calc freed between them."""
    receiver = "w: calc 900000; x: calc 0; x requires w; r: recv 70000b from 0; r requires x; "
    receiver += "c: calc 50000; c irequires r; s: send 1b to 2; s requires r"
    path = goal("a: send 70000b to 1; b: calc 1; b requires a", receiver, "recv 1b from 1")
    assert finishes(path, rules="loggopsim") == [1321495, 1372994, 1326994]


def test_work_longer_than_the_recording_meets_one_plus_f_or_one_over_one_minus_f(goal):
    quarter = trace(*[(start, 250) for start in range(0, 4001, 1000)], span_ns=5000)
    options = {"offsets": [0]}
    assert finishes(goal("calc 3000000"), quarter, **options) == [4_000_000]
    assert finishes(goal("calc 3000000"), quarter, rules="loggopsim", **options) == [3_750_000]


def test_under_loggopsims_rules_noise_delays_the_sender_but_not_its_message(goal):
    path, stall = goal("send 1b to 1", "recv 1b from 0"), trace((0, 1), (1000, 7000), (900_000, 1), span_ns=10**6)
    assert finishes(path, stall, offsets="100,50000", rules="loggopsim") == [8500, 5500]
    assert finishes(path, stall, offsets="100,50000") == [8500, 12_500]


def test_comments_crlf_utf16_and_many_long_labels_are_read(tmp_path):
    name = "a_label_that_is_longer_than_ten_{}".format
    chain = [f"{name(n)}: calc 1" for n in range(5000)] + [
        f"{name(n + 1)} requires {name(n)} // why" for n in range(4999)
    ]
    text = "\r\n".join(
        [
            "/* two\nlines */ num_ranks 1",
            "// note",
            "rank 0 {",
            *chain,
            "send: calc 7 cpu 1",
            f"send requires {name(4999)}",
            "}",
        ]
    )
    for encoding in ("ascii", "utf-8-sig", "utf-16"):
        (tmp_path / "a.goal").write_bytes(text.encode(encoding))
        assert finishes(tmp_path / "a.goal") == [5007]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("b: calc", "whole nanoseconds"),
        ("b: calc 1.5", "one operation"),
        ("b: calc 99999999999999999999999", "whole nanoseconds"),
        ("b: send 8 to 1", "whole bytes"),
        ("b: send 8b from 1", "send 8b to 1"),
        ("b: send 8b to 2", "from 0 to 1"),
        ("b: send 8b to -1", "from 0 to 1"),
        ("b: calc 5 cpu 65536", "0 to 65,535"),
        ("b: send 8b to 1 tag -2", "for a message tag"),
        ("b: sned 8b to 1", "one operation"),
        ("a requires zz", "Define the label 'zz'"),
        ("zz requires a", "Define the label 'zz'"),
        ("/* open", "Close the comment"),
        ("rank 1 {", "Close the rank's block"),
    ],
)
def test_a_syntax_error_gives_the_line(goal, line, message):
    with pytest.raises(jl.InputError, match=f"line 4: '{re.escape(line)}' cannot be read. .*{message}"):
        Schedule(goal(f"a: calc 1; {line}", "zz: calc 1"))


@RULES
@pytest.mark.parametrize(
    ("blocks", "message"),
    [
        (["calc 1", "a: recv 1b from 0"], "line 6: rank 1's operation 'a: recv 1b from 0' gets no message"),
        (["send 1b to 1 tag 4", "recv 1b from 0 tag 5"], "rank 0's operation 'send 1b to 1 tag 4' is never received"),
        (
            ["r: recv 1b from 1; s: send 1b to 1; s requires r", "r: recv 1b from 0; s: send 1b to 0; s requires r"],
            "wait for each other",
        ),
        (
            ["calc 1", "z: calc 1; a: calc 2; y: calc 3; y requires a; a requires a"],
            "rank 1's operation 'a: calc 2' is on a cycle",
        ),
    ],
)
def test_unmatched_messages_and_cycles_name_the_rank_and_the_operation(goal, rules, blocks, message):
    with pytest.raises(jl.InputError, match=message):
        finishes(goal(*blocks), rules=rules)


WHOLE = """num_ranks 2
rank 0 {
a: send 8b to 1 tag 3
b: calc 5
b irequires a
}
rank 1 {
recv 8b from -1 tag 3 /* c */
}"""


def test_a_file_cut_anywhere_is_refused(tmp_path):
    for length in range(len(WHOLE)):
        (tmp_path / "a.goal").write_text(WHOLE[:length])
        with pytest.raises(jl.InputError, match=r"line \d+"):
            Schedule(tmp_path / "a.goal")


@settings(max_examples=300)
@given(st.integers(0, len(WHOLE)), st.integers(0, 3), st.text("019-ab:{}/*\n \0é", max_size=3))
def test_a_damaged_file_is_read_with_valid_ranks_or_refused(tmp_path_factory, at, removed, inserted):
    path = tmp_path_factory.getbasetemp() / "damaged.goal"
    path.write_text(WHOLE[:at] + inserted + WHOLE[at + removed :], encoding="utf-8")
    try:
        graph = Schedule(path).graph
    except jl.InputError:
        return
    assert graph.ranks == 2
    assert set(graph.operations["peer"]) <= {-1, 0, 1}
