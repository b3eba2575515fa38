"""Every rule, with its code and severity. What only the file's text shows is found by the loader."""

from __future__ import annotations

from collections.abc import Callable

from leviath.blueprint.load import Remark
from leviath.lint import access, graph, idle, models, output, regions, scripts, tools
from leviath.lint.subject import Hits, Subject
from leviath.tomlfile import dotted
from leviath.tomlread import Severity

Rule = tuple[Severity, str, Callable[[Subject], Hits]]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")

RULES: tuple[Rule, ...] = (
    ("error", "unknown-tool", tools.unknown_tool),
    ("error", "orphan-stage-permission", tools.orphan_stage_permission),
    ("error", "required-tool-not-granted", tools.required_tool_not_granted),
    ("error", "unparseable-safe-command", access.unparseable_safe_command),
    ("error", "output-unreachable", output.output_unreachable),
    ("error", "output-stage-cannot-answer", output.output_stage_cannot_answer),
    ("error", "fanout-worker-task-unheld", graph.fanout_worker_task_unheld),
    ("error", "unknown-child-region", regions.unknown_child_region),
    ("warning", "stage-missing-max-iterations", graph.stage_missing_max_iterations),
    ("warning", "unreachable-stage", graph.unreachable_stage),
    ("warning", "cycle-without-max-revisits", graph.cycle_without_max_revisits),
    ("warning", "dead-end-possible", graph.dead_end_possible),
    ("warning", "fanout-no-escape", graph.fanout_no_escape),
    ("warning", "blocking-tool-in-autonomous-stage", tools.blocking_tool_in_autonomous_stage),
    ("warning", "implicit-shell-policy", tools.implicit_shell_policy),
    ("warning", "blueprint-permission-clamped", tools.blueprint_permission_clamped),
    ("warning", "routing-without-region-read", tools.routing_without_region_read),
    ("warning", "tool-accepts-ungranted", tools.tool_accepts_ungranted),
    ("warning", "output-shape-not-required", output.output_shape_not_required),
    ("warning", "output-stage-can-modify", output.output_stage_can_modify),
    ("warning", "allow-complete-skips-output", output.allow_complete_skips_output),
    ("warning", "unknown-region", regions.unknown_region),
    ("warning", "compact-summarizes-deliverable", regions.compact_summarizes_deliverable),
    ("warning", "required-region-unenforceable", regions.required_region_unenforceable),
    ("warning", "unbounded-percentage-budget", regions.unbounded_percentage_budget),
    ("warning", "mime-type-overrides-builtin", regions.mime_type_overrides_builtin),
    ("warning", "mime-unseen", models.mime_unseen),
    ("warning", "broad-read-path", access.broad_read_path),
    ("warning", "broken-script-tool", scripts.broken_script_tool),
    ("warning", "broken-policy-rule", scripts.broken_policy_rule),
    ("warning", "script-typo", scripts.script_typo),
    ("note", "mime-unseen", models.mime_partly_unseen),
    ("note", "long-context-price", models.long_context_price),
    ("note", "key-has-no-effect", idle.key_has_no_effect),
    ("note", "holds-under-yolo", tools.holds_under_yolo),
    ("note", "tool-seed", regions.tool_seed),
    ("note", "command-seed", access.command_seed),
    ("note", "read-paths-declared", access.read_paths_declared),
    ("note", "safe-commands-declared", access.safe_commands_declared),
    ("note", "mcp-server-declared", access.mcp_server_declared),
)

RULES_THAT_NEED_THE_CONFIG: tuple[Rule, ...] = (
    ("error", "unserved-model", models.unserved_model),
    ("error", "retention-not-zero", models.retention_not_zero),
    ("warning", "retention-fallback-dropped", models.retention_fallback_dropped),
    ("warning", "no-reachable-provider", models.no_reachable_provider),
    ("warning", "unknown-model", models.unknown_model),
    ("warning", "catalog-unchecked", scripts.catalog_unchecked),
    ("warning", "read-paths-not-granted", access.read_paths_not_granted),
    ("warning", "read-paths-grant-invalid", access.read_paths_grant_invalid),
)


def lint(it: Subject) -> list[Remark]:
    """The findings, worst first and then in file order. No provider is asked anything."""
    found = []
    for severity, code, rule in RULES + (RULES_THAT_NEED_THE_CONFIG if it.has_config else ()):
        for key, complaint, fix in rule(it):
            message = f"{dotted(key)} {complaint}".lstrip()
            found.append(Remark(severity, code, key, message, fix, it.loaded.line_of(key)))
    return sorted([*it.loaded.remarks, *found], key=lambda found: (SEVERITIES.index(found.severity), found.line or 0))
