"""The recover command."""

import click

from azem_core.terminal import inert, json_option, note, print_json, say, warn
from azem_mirror.cli.client import Client
from azem_mirror.cli.values import when
from azem_mirror.schemas.rewinds import (
    HIGHEST_VERSION,
    NOT_RECOVERED,
    REDO_COMMANDS,
    Losses,
    LostDecision,
    Recovery,
)


@click.command()
@click.option("--dry-run", is_flag=True, help="List what was lost, and change nothing.")
@click.option(
    "--above",
    type=click.IntRange(1, HIGHEST_VERSION),
    metavar="VERSION",
    help="Also sign above this version, which an agent names as it refuses older metadata.",
)
@json_option
def recover(dry_run: bool, above: int | None, as_json: bool) -> None:
    """Put back the revocations that a restore or a failover lost.

    The mirror learns of them from its data folder and from agents. It reinstates nothing.

    \b
    Examples:
      azem-mirror recover --dry-run
      azem-mirror recover
    """
    client = Client()
    if dry_run:
        lost = client.get("/recovery", Losses)
    else:
        lost = client.post("/recovery", Losses, Recovery(above or 0))
    if as_json:
        print_json(lost)
    else:
        if above and not dry_run:
            say(f"Signed above version {above}.")
        _print_losses(lost, dry_run)
    # After a failover the mirror may notice nothing, though a revoked token works again.
    warn_of_what_is_not_recovered(is_certain=bool(lost.noticed_at or lost.restored_at))


def warn_of_what_is_not_recovered(is_certain: bool = True) -> None:
    if not is_certain:
        note("If the database went back all the same:")
    warn(NOT_RECOVERED)
    note("Compare each list with your copy of the audit log, and do again what is missing:")
    for label, to_list, to_redo in REDO_COMMANDS:
        note(f"  {label}: `{to_list}`, then `{to_redo}`")


def _print_losses(lost: Losses, dry_run: bool) -> None:
    if lost.restored_at:
        say(f"At {when(lost.restored_at)} the database was restored from a backup.")
    if lost.noticed_at is None:
        say("The mirror knows of nothing lost. Agents tell it of revocations as they sync.")
        return
    say(f"The database {lost.cause}.")
    for decision in lost.revocations:
        say(f"{'Would revoke' if dry_run else 'Revoked'} {_described(decision)}")
        if decision.is_reinstated_here:
            warn("This mirror had it as reinstated, and the lost revocation is dated later.")
    for decision in lost.reinstatements:
        warn(f"Stays revoked here, though agents saw it reinstated: {_described(decision)}")
    if lost.reinstatements:
        note("Settle each with `azem-mirror reinstate` or `azem-mirror revoke`.")
    for at in lost.unnamed:
        warn(f"A release was revoked or reinstated at {when(at)}, and others may have been before.")
    if lost.unnamed:
        note("`azem-agent sync` on a machine names them, unless its agent is of 0.1.0.")


def _described(decision: LostDecision) -> str:
    name = f"{decision.id} {decision.version} {decision.digest}".strip()
    reason = f": {decision.reason}" if decision.reason else ""
    return inert(f"{name} ({when(decision.at)}{reason})")
