"""Where a network's costs come from: keys, presets, files and results."""

import jsonschema
import pytest

import jitterlab as jl
from jitterlab.cluster.network import Costs, Network, parse_network
from jitterlab.experiments.identity import Describer

ALPS, AWS = Costs(1900, 230, 0, 0.079, 0, 4096), Costs(28000, 0, 0, 0.17, 0, 65536)
LOCAL = Costs(90, 60, 70, 0.1, 0.05, 4040)
NODE = "[node]\nL = 90\no = 60\ng = 70\nG = 0.1\nO = 0.05\nS = 4040\n"
ONE_HOST = f'measured = "within-node"\npreset = "alps"\n{NODE}'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("local.toml", "bare", "a,b=c.toml"):
        (tmp_path / name).write_text(ONE_HOST)
    (tmp_path / "far.toml").write_text(
        'measured = "between-nodes"\nL = "28us"\no = 0\ng = 0\nO = 0\nG = 0.17\nS = "64KiB"\n'
    )
    return tmp_path


@pytest.mark.parametrize(
    ("words", "between", "within", "warns_on"),
    [
        ("alps", ALPS, ALPS, None),
        ("alps,node.L=300", ALPS, ALPS._replace(latency=300), None),
        ("aws-hpc,node=alps,node.o=1", AWS, ALPS._replace(overhead=1), None),
        ("aws-hpc,node=local.toml", AWS, LOCAL, None),
        ("local.toml", ALPS, LOCAL, "several"),
        ("bare", ALPS, LOCAL, "several"),
        ("a,b=c.toml", ALPS, LOCAL, "several"),
        ("local.toml,L=5", ALPS._replace(latency=5), LOCAL, "several"),
        ("local.toml,node.L=5", ALPS, LOCAL._replace(latency=5), "several"),
        ("local.toml,aws-hpc", AWS, LOCAL, None),
        ("far.toml", AWS, AWS, "one"),
        ("far.toml,node=local.toml", AWS, LOCAL, None),
    ],
)
def test_words_give_both_costs_and_warn_of_those_that_were_not_measured(folder, words, between, within, warns_on):
    network = parse_network(words, None)
    again, resolved = Network.of(network.to_dict()), Network.of(network.to_dict(defaults=True))
    assert str(folder) not in str(resolved.to_dict())
    for each in (network, again, resolved, jl.Cluster(ranks=2, network=words).network):
        assert (each._costs(), each._node_costs()) == (between, within)
        assert [bool(each._warnings(spans)) for spans in (True, False)] == [warns_on == "several", warns_on == "one"]


def test_keys_change_a_scenarios_network_and_a_file_replaces_it():
    base = Network(preset="aws-hpc", L=7, node=Network(L=1, o=2))
    assert parse_network("node.L=3", base)._node_costs() == AWS._replace(latency=3, overhead=2)
    assert parse_network("node=local.toml", base)._node_costs() == LOCAL
    assert parse_network("node=local.toml", base)._costs() == AWS._replace(latency=7)
    assert parse_network("local.toml", base)._costs() == ALPS


def test_a_result_and_a_path_stand_for_the_file(folder):
    result = jl.Result({}, provenance={"network": Network(file="local.toml").to_dict(defaults=True)})
    for given in (result, folder / "local.toml"):
        network = parse_network(given, Network(g=9))
        assert (network._costs(), network._node_costs(), len(network._warnings(True))) == (ALPS, LOCAL, 1)
        assert Network(preset="aws-hpc", node=given)._node_costs() == LOCAL
    with pytest.raises(jl.InputError, match="holds no network"):
        parse_network(jl.Result({}), None)


@pytest.mark.parametrize("line", ['network = "n.toml"', 'network.file = "n.toml"', 'network.node = "n.toml"'])
def test_a_scenario_finds_the_file_beside_it_and_changes_with_it(folder, line):
    (inner := folder / "inner").mkdir()
    (inner / "n.toml").write_text(ONE_HOST)
    (inner / "s.toml").write_text(f"[cluster]\nranks = 2\n{line}\n")
    scenario = jl.Scenario.load(inner / "s.toml").update({"seed": 2})
    before = Describer().describe(scenario)
    assert scenario.cluster.network._node_costs() == LOCAL
    assert Describer().describe(scenario) == before
    (inner / "n.toml").write_text(ONE_HOST.replace("L = 90", "L = 91"))
    assert Describer().describe(scenario) != before
    assert scenario.cluster.network._node_costs().latency == 91


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "has no costs"),
        (NODE, "has no costs"),
        ("L = 1\n[node]\n", r"no costs under \[node\]"),
        (ONE_HOST.partition("[")[0], "cut short"),
        (ONE_HOST.partition("O =")[0], "lacks a measured cost, O"),
        ("L = -1", r"bad.toml: L: .* is negative"),
        ("L = 1\n[node]\nl = 1", r"node\.l: unknown key"),
        ("L = 1\n[node.node]\nL = 1", "no nodes in it"),
        ('file = "bad.toml"', "names another file"),
        ('L = 1\nnode = "bad.toml"', "names another file"),
    ],
)
def test_a_bad_file_is_refused(folder, text, problem):
    (folder / "bad.toml").write_text(text)
    with pytest.raises(jl.InputError, match=problem):
        parse_network("bad.toml", None)


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        ("locl.toml", "Did you mean 'local.toml'"),
        ("node=alsp", "Did you mean 'alps'"),
        ("node.node.L=1", "node.*unknown key"),
        ("local.toml,far.toml", "both given"),
        (3, "Give costs"),
    ],
)
def test_bad_words_are_refused(words, problem):
    with pytest.raises(jl.InputError, match=problem):
        parse_network(words, None)


def test_the_schema_knows_files_and_one_level_of_nodes():
    validator = jsonschema.Draft7Validator(jl.schema())
    networks = ("n.toml", {"file": "n.toml", "node": {"L": 3}}, {"node": "n.toml"}, {"node": {"node": {}}}, 3)
    valid = [validator.is_valid({"cluster": {"ranks": 2, "network": network}}) for network in networks]
    assert valid == [True, True, True, False, False]


def test_a_sweep_runs_again_when_the_file_changes(folder):
    scenario = jl.Scenario(cluster={"ranks": 2}, workload=jl.Phases(phases=1, work="1us"))
    for latency in (100, 700):
        (folder / "n.toml").write_text(f"L = {latency}")
        result = jl.sweep(scenario, factors={"cluster.network": ["n.toml", "L=5"]}, replications=1, jobs=1, out="store")
        assert sorted(result.tables["results"]["runtime_ns"]) == [1005, 1000 + latency]
