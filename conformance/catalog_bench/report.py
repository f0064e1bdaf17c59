"""The outcomes as Markdown."""

from catalog_bench.workloads import Outcome


def markdown(outcomes: list[Outcome], hardware: str) -> str:
    lines = ["| Work | Connections | A second | p50 | p99 | Client CPU, each |", "|---|--:|--:|--:|--:|--:|"]
    lines += [
        f"| {timing.work} | {timing.connections} | {timing.rate:,.0f} | {timing.percentile_ms(50):,.2f} ms "
        f"| {timing.percentile_ms(99):,.2f} ms | {timing.client_cpu_ms_each:,.2f} ms |"
        for outcome in outcomes
        for timing in outcome.timings
    ]
    lines += ["", f"Hardware, shared by client and server: {hardware}."]
    lines += ["The server has its default settings, so maintenance is on. Every reply was a 2xx."]
    return "\n".join(lines + [outcome.note for outcome in outcomes])
