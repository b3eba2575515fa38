"""`lev providers`: which are configured, which come first, and how long they keep prompts."""

from __future__ import annotations

import os

import click

from leviath.cli import reach
from leviath.cli.output import json_option, note, print_json, print_table, say, warn
from leviath.config.edit import edit_config, put
from leviath.errors import LeviathError
from leviath.providers.vendors import why_missing
from leviath.setup import models


@click.group("providers", invoke_without_command=True)
@click.pass_context
def command(context: click.Context) -> None:
    """List providers, set their order, or ask for zero retention."""
    if context.invoked_subcommand is None:
        context.invoke(list_)


@command.command("list")
@json_option
def list_(as_json: bool) -> None:
    """Show each provider, and the order in which they serve a bare model name."""
    catalog = reach.catalog()
    config, names = catalog.config, models.provider_names(catalog)
    routes, ranks = catalog.routes, {name: rank for rank, name in enumerate(catalog.preferred, 1)}
    if as_json:
        print_json(models.overview(catalog))
        return
    details = {
        name: routes[name].address or "this machine" if name in routes else why_missing(config, name) for name in names
    }
    print_table(
        ("PROVIDER", "CONFIGURED", "ORDER", "DETAIL"),
        [(name, "yes" if name in routes else "no", ranks.get(name, ""), details[name]) for name in names],
    )


@command.command()
@click.argument("names", nargs=-1)
@click.option("--clear", is_flag=True, help="Remove the order.")
def order(names: tuple[str, ...], clear: bool) -> None:
    """Set where a bare model name is looked for, in order. Other providers are not asked."""
    if bool(names) == clear:
        raise click.UsageError("give the providers' names, or --clear")
    catalog, chosen = reach.catalog(), list(dict.fromkeys(names))
    for name in chosen:
        models.require_provider(catalog, name)
    with edit_config(reach.home()) as document:
        put(document, "providers.provider_order", chosen or None)
    for why in filter(None, map(catalog.why_unusable, chosen)):
        warn(why)
    unordered = catalog.config.default_provider or "every provider that has a key"
    say(f"A bare model name is served by {', then '.join(chosen) or unordered}.")


@command.command()
@json_option
def quota(as_json: bool) -> None:
    """Say what is left of subscriptions. They are not supported, so there is none to show."""
    note("Only subscription sign-ins (codex, grok) have a quota, and they are not supported.")
    note("A key's balance is on its vendor's site; `lev stages ID` shows what a run cost.")
    if as_json:
        print_json([])


@command.group(invoke_without_command=True)
@json_option
@click.pass_context
def retention(context: click.Context, as_json: bool) -> None:
    """Show how long each configured provider keeps prompts."""
    if context.invoked_subcommand is None:
        _show_retention(as_json)


@retention.command("set")
@click.argument("mode", type=click.Choice(["zero", "off"]))
def set_(mode: str) -> None:
    """With zero, a model whose provider keeps prompts is refused."""
    with edit_config(reach.home()) as document:
        put(document, "providers.zero_retention", mode == "zero")
    _show_retention(as_json=False)


@retention.command()
@click.argument("mode", type=click.Choice(["none", "default", "aws_review", "provider_data_share", "inherit"]))
def bedrock(mode: str) -> None:
    """Set what Bedrock keeps, for the whole AWS account. With none, it counts as keeping nothing."""
    from leviath.providers.listing import set_bedrock_retention

    catalog = reach.catalog()
    if why := catalog.why_unusable("bedrock"):
        raise LeviathError(why)
    try:
        set_bedrock_retention(catalog.routes["bedrock"], mode, os.environ)
    except LeviathError as error:
        raise LeviathError(f"AWS did not set it ({error}): the key must be allowed PutAccountDataRetention") from None
    others = [name for name in catalog.config.providers.zero_retention_agreements if name != "bedrock"]
    with edit_config(reach.home()) as document:
        put(document, "providers.zero_retention_agreements", others + ["bedrock"] * (mode == "none") or None)
    _show_retention(as_json=False)


def _show_retention(as_json: bool) -> None:
    catalog = reach.catalog()
    settings = catalog.config.providers
    kept = {name: catalog.model(name, "").retention for name in catalog.routes}
    if as_json:
        rows = [{"id": name, "retention": period} for name, period in kept.items()]
        agreements = settings.zero_retention_agreements
        print_json({"zero_retention": settings.zero_retention, "agreements": agreements, "providers": rows})
        return
    say(f"Zero retention is {'on' if settings.zero_retention else 'off'}.\n")
    rows_shown = [
        (name, period, "its models are refused" if settings.zero_retention and period != "zero" else "")
        for name, period in kept.items()
    ]
    print_table(("PROVIDER", "KEEPS PROMPTS", "EFFECT"), rows_shown, optional=["EFFECT"])
