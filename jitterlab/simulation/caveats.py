"""What a user must know before acting on a simulation's figures."""

from typing import Any

from jitterlab.simulation import unused_keys
from jitterlab.simulation.plan import Plan

NO_NETWORK = "The scenario names no network, so messages cost nothing. Give cluster.network, or scale --network."
EXAMPLE_NOISE = "This noise is an example, not this machine's. Use --measure 5s or --noise FILE for real noise."


def of_program(plan: Plan) -> list[str]:
    """Return what a user must know of the workload and its messages."""
    found, network = plan.scenario._workload_warnings(), plan.scenario._network
    if plan.sized:
        found = [*found, *plan.sized.warnings, *[NO_NETWORK] * (network is None)]
    if plan.fabric and network:
        found = found + network._warnings(spans_nodes=plan.scenario._ranks > plan.fabric.node_ranks)
    return found


def warnings(plan: Plan, summary: dict[str, Any]) -> list[str]:
    """Return what a user must know before acting on the figures."""
    found = plan.noise.warnings + of_program(plan)
    if plan.scenario.example_noise:
        found.append(EXAMPLE_NOISE)
    is_by_chance = not (plan.noise.sample or summary.get("extrapolated"))
    if is_by_chance and summary["slowdown_high"] - summary["slowdown_low"] > abs(summary["slowdown"]) > 0:
        found.append("The interval is wider than the slowdown itself. Raise replications, or lengthen the run.")
    return found + unused_keys.of_scenario(plan.scenario)
