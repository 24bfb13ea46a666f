"""Stretto beside its peers: make bench. Contenders are shuffled in each round, and a ratio is the rounds' median."""

import argparse
import random
import sys
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median

from stretto_infra.local.stack import LocalStack
from tests.bench import contenders, costs, scale, streaming
from tests.bench.workload import ModelServer
from tests.support.app import App, bare_environment
from tests.support.provider import Provider

FRAMEWORKS = [name for name in contenders.PEERS if name != "litellm"]


def measure(stretto, model, rounds):
    takers = {
        **{name: partial(contenders.peer, name, "warm", model) for name in contenders.PEERS},
        **{f"trigger {agents}": partial(stretto.cold_trigger, agents) for agents in (5, 500)},
        **{f"lint {agents}": partial(stretto.lint, agents) for agents in (50, 500)},
        "turns": stretto.turns,
        "worker": stretto.cold_worker,
        "floor": stretto.floor,
        "model": stretto.cold_model,
    }
    for name in contenders.PEERS:
        # Installs it, and fills the page cache.
        contenders.peer(name, "cold", model)
    samples, shuffler = {name: [] for name in takers}, random.Random(0)
    for number in range(rounds):
        print(f"Round {number + 1} of {rounds}", file=sys.stderr)
        for name in shuffler.sample(list(takers), len(takers)):
            samples[name].append(takers[name]())
    return samples


def timings(samples):
    def of(name, figure):
        return [sample[figure] for sample in samples[name]]

    def compared(what, own, other, target, unit=1):
        ratio = median(a / b for a, b in zip(own, other, strict=True))
        figures = f"{median(own) * unit:.3g} against {median(other) * unit:.3g}"
        return what, f"{figures}: {ratio:.2f} times", f"{target} times", ratio <= target

    for steps in (10, 100):
        turn = f"turn_{steps}"
        yield compared(f"ms a turn at {steps}, against LangGraph", of("turns", turn), of("langgraph", turn), 1.5, 1000)
        parts = {name: median(of("turns", f"{name}_{steps}")) for name in ("worker", "model")}
        parts |= {name: median(of(name, turn)) for name in contenders.PEERS}
        yield "  parts and peers", ", ".join(f"{name} {1000 * value:.1f}" for name, value in parts.items()), "", None
    fastest = min(FRAMEWORKS, key=lambda name: median(of(name, "cpu")))
    for figure in ("cpu", "wall"):
        yield compared(f"Cold worker, {figure} s, against {fastest}", of("worker", figure), of(fastest, figure), 0.8)
    yield "Cold worker, MiB", f"{max(of('worker', 'mib')):.0f}", "120", max(of("worker", "mib")) <= 120
    yield compared("Cold trigger, s, against the bare imports", of("trigger 5", "cpu"), of("floor", "cpu"), 1.5)
    yield compared("Cold trigger, s, 500 agents against 5", of("trigger 500", "cpu"), of("trigger 5", "cpu"), 1.1)
    first, warm = zip(*((calls[0], median(calls[5:])) for calls in of("model", "calls")), strict=True)
    yield compared("Model function, ms, first call against a warm one", first, warm, 3, 1000)
    yield "Model function, init", f"{median(of('model', 'init')):.2f} s, {max(of('model', 'mib')):.0f} MiB", "", None
    yield compared("Lint, wall s, 500 agents against 50", of("lint 500", "wall"), of("lint 50", "wall"), 11)


def counts(stretto, samples):
    app = stretto.app

    def stored(steps):
        run_id = stretto.run(steps)["run_id"]
        return sum(len(str(value)) + len(name) for item in app.stored_items(run_id) for name, value in item.items())

    few, many = stored(99), stored(999)
    yield (
        "Bytes of 1,000 turns against 100",
        f"{many:,} against {few:,}: {many / few:.1f} times",
        "11 times",
        many <= 11 * few,
    )
    yield "Model function, MiB, with a request of 20 MB", f"{stretto.cold_model(20_000_000)['mib']:.0f}", "", None
    # An upper bound: each is the first call of a fresh process.
    first_calls = sum(median(sample["calls"][0] for sample in samples[name]) for name in ("worker", "trigger 5"))
    price, meter = costs.short_runs(stretto, first_calls)
    yield "1,000 short tool runs", f"${price:.3f}", "$0.15", price <= 0.15
    yield "  calls and units of one", f"{dict(meter.calls)}, {dict(meter.units)}", "", None
    price = costs.working_hour(stretto)
    yield "An hour of a working LLM agent", f"${price:.4f}", "$0.06", price <= 0.06


@contextmanager
def app_with(model):
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalStack(environment=bare_environment() | model.environment) as stack,
    ):
        yield App(stack, Path(folder))


def show(rows):
    for *cells, is_met in rows:
        print("|", " | ".join([*cells, {True: "met", False: "MISSED", None: ""}[is_met]]), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--streaming", action="store_true", help="Measure only streaming.")
    parser.add_argument("--scale", action="store_true", help="Count only the items that search and usage read.")
    options = parser.parse_args()
    print("| Figure | Measured | At most | |\n|---|---|---|---|")
    if not options.streaming:
        with app_with(ModelServer()) as app:
            show(scale.figures(app))
    if options.scale:
        return
    with app_with(provider := Provider()) as app:
        show(streaming.figures(app, provider, options.rounds))
    if options.streaming:
        return
    with app_with(model := ModelServer()) as app:
        stretto = contenders.Stretto(app, model)
        samples = measure(stretto, model, options.rounds)
        show(timings(samples))
        show(counts(stretto, samples))


if __name__ == "__main__":
    main()
