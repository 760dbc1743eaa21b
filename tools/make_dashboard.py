#!/usr/bin/env python3
"""Prints grafana/routewatch.json, built with Grafana's own SDK.

Every query sums over monitors before it divides. Rates are never pooled across servers, shadows or sources.
"""

from string import ascii_uppercase

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

SOURCE = models.DataSourceRef(type_val="prometheus", uid="${datasource}")
SERVER = 'server=~"$server"'
SHADOW = 'shadow=~"$shadow"'
SERIES = "{{server}} · {{shadow}} · {{source}}"
AMBIGUITY = "It says that descriptions are ambiguous, not that the host was wrong."
NEEDS_HOOKS = "It needs hooks or the API."
RATES = {
    "disagreement": ("Disagreement", f"The host called another of the server's tools than the needed one. {AMBIGUITY}"),
    "host_to_none": (
        "Route to none (host)",
        f"A tool was needed, and the host neither called nor asked. {NEEDS_HOOKS}",
    ),
    "bypass": ("Bypass", f"A tool was needed, and the host used a built-in one or another server. {NEEDS_HOOKS}"),
    "correction": ("Correction", "The user corrected the host's choice. It is the one sign that the host was wrong."),
    "shadow_to_none": ("Route to none (shadow)", "The host called a tool, and the shadow saw no need for any."),
    "detour": ("Detour", "The host came to the needed tool after another. That is often a look-up."),
    "unsure": ("Unsure", "Turns that are not scored. Above half, the other rates cover only plain requests."),
}


def term(metric: str, rate: str, which: str) -> str:
    labels = f'{SERVER}, {SHADOW}, rate="{rate}", term="{which}"'
    return f"sum by (server, shadow, source) (routewatch_rate_{metric}{{{labels}}})"


def ratio(rate: str) -> str:
    return f"{term('weight', rate, 'part')} / {term('weight', rate, 'whole')}"


def query(expression: str, legend: str, name: str = "A") -> prometheus.Dataquery:
    return prometheus.Dataquery().expr(expression).legend_format(legend).ref_id(name)


def number(title: str, about: str, unit: str, span: int, *queries: prometheus.Dataquery) -> stat.Panel:
    panel = stat.Panel().title(title).description(about).datasource(SOURCE).span(span).height(4).unit(unit)
    panel.targets([one.instant() for one in queries]).no_value("no data").color_mode(styles.BigValueColorMode.NONE)
    panel.text_mode(styles.BigValueTextMode.VALUE_AND_NAME).graph_mode(styles.BigValueGraphMode.NONE)
    return panel.reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))


def trend(title: str, about: str, unit: str, *queries: prometheus.Dataquery) -> timeseries.Panel:
    legend = common.VizLegendOptions().show_legend(True).placement(styles.LegendPlacement.BOTTOM)
    panel = timeseries.Panel().title(title).description(about).datasource(SOURCE).span(8).height(8)
    return panel.unit(unit).min(0).legend(legend).targets([one.range() for one in queries])


def choice(name: str, metric: str) -> dashboard.QueryVariable:
    variable = dashboard.QueryVariable(name).label(name.title()).datasource(SOURCE)
    variable.query(f"label_values({metric}, {name})").refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
    everything = models.VariableOption(text="All", value="$__all")
    return variable.multi(True).include_all(True).all_value(".+").current(everything)


def listing(title: str, about: str, span: int, first: str, columns: dict[str, str]) -> table.Panel:
    """A row for each set of labels, and a column for each query. The highest values in `first` come first."""
    panel = table.Panel().title(title).description(about).datasource(SOURCE).span(span).height(8)
    names = {}
    for (column, expression), letter in zip(columns.items(), ascii_uppercase, strict=False):
        panel.with_target(query(expression, "", letter).instant().format(PromQueryFormat.TABLE))
        names[f"Value #{letter}" if len(columns) > 1 else "Value"] = column
    if len(columns) > 1:
        panel.with_transformation(models.DataTransformerConfig(id_val="merge", options={}))
    layout = {"excludeByName": {"Time": True}, "renameByName": names}
    panel.with_transformation(models.DataTransformerConfig(id_val="organize", options=layout))
    return panel.sort_by([common.TableSortByFieldState().display_name(first).desc(True)])


def use(fact: str) -> str:
    return f"routewatch_use_{fact}{{{SERVER}}}"


def add_use(board: dashboard.Dashboard) -> None:
    board.with_row(dashboard.Row("Findings and use, over the monitor's window"))
    findings = f"sum by (server, kind) (routewatch_findings{{{SERVER}}})"
    about = "Those that are neither dismissed nor set apart. `routewatch report` gives each one's command."
    board.with_panel(listing("Findings", about, 8, "findings", {"findings": findings}).no_value("none"))

    had, used = use("conversations"), use("conversations_used")
    columns = {
        "conversations": f"sum by (server) ({had})",
        # Beside the column before it, this one counts only the monitors that know both.
        "used in": f"sum by (server) ({used} and {had}) or sum by (server) ({used})",
        "calls": f"sum by (server) ({use('calls')})",
        "failed": f"sum by (server) ({use('failed_calls')})",
        "named": f"sum by (server) ({use('named_turns')})",
        "twin's runs": f"sum by (server) ({use('command_runs')})",
        "tokens": f"max by (server) ({use('tokens')})",
        "last call": f"max by (server) ({use('last_timestamp_seconds')}) * 1000",
    }
    about = "What each server does for its users. A cell is empty where the sources cannot show its number."
    as_time = [models.DynamicConfigValue(id_val="unit", value="dateTimeFromNow")]
    board.with_panel(listing("Use", about, 16, "calls", columns).override_by_name("last call", as_time))


def add_rates(board: dashboard.Dashboard) -> None:
    board.with_row(dashboard.Row("Rates, over the monitor's window"))
    for rates in (list(RATES)[:4], list(RATES)[4:]):
        span = 24 // len(rates)
        for rate in rates:
            board.with_panel(number(*RATES[rate], "percentunit", span, query(ratio(rate), SERIES)).decimals(1))
        for rate in rates:
            part = query(term("turns", rate, "part"), SERIES)
            whole = query(term("turns", rate, "whole"), f"of ({SERIES})", "B")
            about = "The replayed turns behind the rate. Under sampling the rate weights them, so it may differ."
            board.with_panel(number(f"{RATES[rate][0]}: turns", about, "none", span, part, whole))
    board.with_row(dashboard.Row("Trends"))
    for rate in list(RATES)[:6]:
        board.with_panel(trend(*RATES[rate], "percentunit", query(ratio(rate), SERIES)))


def add_traffic(board: dashboard.Dashboard) -> None:
    board.with_row(dashboard.Row("Tools and traffic"))
    pairs = f"sum by (server, shadow, host_tool, shadow_tool) (routewatch_confusions_total{{{SERVER}, {SHADOW}}})"
    about = f"Turns since recording began. {AMBIGUITY} `routewatch report` has the requests."
    board.with_panel(listing("Confusions", about, 16, "turns", {"turns": f"topk(20, {pairs})"}))

    turns = f"sum by (server) (routewatch_turns_total{{{SERVER}}})"
    worded = f'sum by (server) (routewatch_turns_total{{{SERVER}, source!="wire"}})'
    coverage = query(f"({worded} or 0 * {turns}) / {turns}", "{{server}}")
    board.with_panel(
        trend("Turns with text", "Since recording began. Only these can be replayed.", "percentunit", coverage)
    )

    buckets = f"sum by (server, le) (rate(routewatch_tool_call_duration_seconds_bucket{{{SERVER}}}[$__rate_interval]))"
    quantiles = [query(f"histogram_quantile(0.{at}, {buckets})", f"{{{{server}}}} p{at}", f"P{at}") for at in (50, 95)]
    board.with_panel(trend("Call latency", "From a call to its reply, as the proxy saw it.", "s", *quantiles))
    calls = f"sum by (server, outcome) (rate(routewatch_tool_calls_total{{{SERVER}}}[$__rate_interval])) * 60"
    board.with_panel(trend("Calls a minute", "By how they ended.", "none", query(calls, "{{server}} {{outcome}}")))
    version = query(f"max by (server) (routewatch_catalog_version{{{SERVER}}})", "{{server}}")
    board.with_panel(trend("Catalogue version", "A step is a change to the tools.", "none", version).decimals(0))


def add_health(board: dashboard.Dashboard) -> None:
    board.with_row(dashboard.Row("Health"))
    up = query(f"min by (shadow) (routewatch_shadow_up{{{SHADOW}}})", "{{shadow}}")
    board.with_panel(number("Shadow up", "Whether it answered on every monitor when last asked.", "bool_yes_no", 8, up))
    backlog = query("sum(routewatch_backlog_turns)", "turns")
    board.with_panel(number("Backlog", "Turns that wait for the shadow.", "none", 8, backlog))
    dropped = query("sum(routewatch_events_dropped_total)", "events")
    board.with_panel(number("Events dropped", "Relayed but not recorded, since recording began.", "none", 8, dropped))


def of_proxies(expression: str) -> str:
    """A proxy names its server only in its `info`."""
    return f"{expression} * on (job, instance) group_left (server) routewatch_proxy_info{{{SERVER}}}"


def proxy_rate(metric: str, by: str) -> str:
    return f"sum by (server, {by}) ({of_proxies(f'rate(routewatch_proxy_{metric}[$__rate_interval])')})"


def add_proxy(board: dashboard.Dashboard) -> None:
    board.with_row(dashboard.Row("The HTTP proxy, with --admin"))
    gauges = [
        ("Upstream up", "Whether every proxy can connect to it.", "bool_yes_no", "min", "upstream_up"),
        ("Open streams", "Event streams that are being relayed.", "none", "sum", "open_streams"),
        ("Open connections", "Callers' connections and HTTP/2 streams.", "none", "sum", "open_connections"),
        ("Spool", "Events that wait for the monitor. It takes no more past 256 MiB.", "bytes", "max", "spool_bytes"),
    ]
    for title, about, unit, over, metric in gauges:
        expression = f"{over} by (server) ({of_proxies(f'routewatch_proxy_{metric}')})"
        board.with_panel(number(title, about, unit, 6, query(expression, "{{server}}")))
    counters = [
        ("Requests", "By status. 499 is a caller that left before its reply.", "requests_total", "code"),
        ("Upstream failures", "Requests that got no whole answer.", "upstream_failures_total", "reason"),
        ("Callers turned away", "Connections that the proxy refused or closed.", "turned_away_total", "reason"),
        ("Events dropped by the proxy", "Relayed but not recorded.", "events_dropped_total", "reason"),
    ]
    for title, about, metric, by in counters:
        board.with_panel(trend(title, about, "cps", query(proxy_rate(metric, by), f"{{{{server}}}} {{{{{by}}}}}")))
    upstream = f"histogram_quantile(0.95, {proxy_rate('upstream_duration_seconds_bucket', 'le')})"
    board.with_panel(trend("Upstream latency, p95", "Up to a reply's headers.", "s", query(upstream, "{{server}}")))
    tools = f"topk(10, histogram_quantile(0.95, {proxy_rate('tool_call_duration_seconds_bucket', 'tool, le')}) >= 0)"
    slowest = query(tools, "{{server}} {{tool}}")
    board.with_panel(trend("Slowest tools, p95", "From a call to its result.", "s", slowest))


def main() -> None:
    board = dashboard.Dashboard("routewatch").uid("routewatch").tags(["mcp"]).time("now-7d", "now").refresh("1m")
    board.with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
    board.with_variable(choice("server", "routewatch_connected_servers"))
    board.with_variable(choice("shadow", "routewatch_shadow_up"))
    for add in (add_use, add_rates, add_traffic, add_health, add_proxy):
        add(board)
    built = board.build()
    for at, panel in enumerate(built.panels or [], 1):
        panel.id_val = at
    print(JSONEncoder(indent=2).encode(built))


if __name__ == "__main__":
    main()
