"""What changes a run's course: answers, messages, pauses, spend caps, cancelling and ending.

Each function changes only the run that it is given, and tells its relatives by orders. Nothing here awaits, so on one
machine, where an order is obeyed at once, each change to a tree of runs is committed whole.
"""

from __future__ import annotations

import asyncio
import logging
import time
from contextlib import suppress
from itertools import takewhile
from typing import TYPE_CHECKING

from leviath.errors import LeviathError
from leviath.runs import attachments
from leviath.runs import events as e
from leviath.runs import orders as o
from leviath.runs.fan_out import SOURCES
from leviath.runs.live import Run
from leviath.runs.records import Answer, Wait
from leviath.runs.state import State
from leviath.runs.tree import Member

if TYPE_CHECKING:
    from leviath.runs.engine import Engine

log = logging.getLogger("leviath")


class Steering:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._deadlines: dict[str, asyncio.TimerHandle] = {}  # by run: when its question expires

    def close(self) -> None:
        for deadline in self._deadlines.values():
            deadline.cancel()

    def obey(self, run: Run, order: o.Order) -> None:
        """Raises LeviathError, having changed nothing, if the order does not fit the run as it now is."""
        match order:
            case o.Respond(question_id, answer, attached):
                if not (run.state.question and run.state.question.question.id == question_id):
                    raise not_open(question_id)
                self.answer(run, answer, attached)
            case o.Message():
                self._message(run, order)
            case o.Pause():
                _check_pause(run.state)
                self._pause(run, None)
            case o.PauseToo(wait):
                self._pause(run, wait)
            case o.CapReached(cap_usd, wait):
                if cap_usd == run.state.max_cost_usd and not _is_at_cap(run.state):  # else it is old news
                    self._pause(run, wait)
            case o.Resume(max_cost_usd):
                self._check_resume(run, max_cost_usd)
                self._resume(run, max_cost_usd, run.state.status == "cancelled", with_parent=False)
            case o.ResumeToo(revives):
                cancelled = run.state.finish if run.state.status == "cancelled" else None
                self._resume(run, None, revives and (cancelled is None or cancelled.with_parent), with_parent=True)
            case o.Cancel():
                self.cancel(run)
            case o.CancelToo(survivor):
                self._cancel(run, e.Finished("cancelled", with_parent=True), survivor)
            case _:
                self._hear(run, order)

    def _hear(self, run: Run, news: o.Order) -> None:
        state = run.state
        match news:
            case o.Ended(report, with_parent) if not (with_parent and state.finish):
                if report.child in state.running_children or (state.batch and report.child in state.batch.awaited):
                    run.emit(report)
                    self._engine.wake(run)
            case o.Revived(child, with_parent):
                if child not in state.running_children:
                    run.emit(e.ChildRevived(child))
                # On a cluster, a run that was stopped again at once may have passed this child by, as it was over.
                if with_parent and state.status == "cancelled":
                    self._engine.tell(run, child, o.CancelToo(state.launch.parent))
                elif with_parent and state.pause:
                    self._engine.tell(run, child, o.PauseToo(state.pause.wait))
            case o.Deleted(child):
                run.tree.remove(child)
                if child in state.children:
                    run.emit(e.ChildDeleted(child))
                if state.launch.parent:  # on a cluster, each has its own copy of the tree
                    self._engine.tell(run, state.launch.parent, news)
            case o.Spent(threshold, total) if threshold not in state.spend_passed:
                log.warning("run %s has spent $%.4f, past $%g", state.id, total, threshold)
                run.emit(e.SpendPassed(threshold, total))

    def _pass_on(self, run: Run, order: o.Order, *, to_finished: bool = False) -> None:
        tree = run.tree
        for child in [*tree.members[run.state.id].children]:
            if to_finished or not tree.is_over(child):
                self._engine.tell(run, child, order)

    # Questions and messages

    def secs_to_answer(self, state: State) -> float | None:
        """How long its question stays open, if that is limited."""
        patience = self._engine.config.limits.interaction_timeout_secs
        return state.question.at + patience - time.time() if state.question and patience else None

    def await_answer(self, run: Run) -> None:
        state, left = run.state, self.secs_to_answer(run.state)
        if not state.question:
            return
        if not state.launch.attended or (left is not None and left <= 0):
            self.answer(run, Answer())
        elif left and state.id not in self._deadlines:
            unanswered = o.Respond(state.question.question.id, Answer())
            self._deadlines[state.id] = asyncio.get_running_loop().call_later(left, self._expire, state.id, unanswered)

    def _expire(self, run_id: str, unanswered: o.Respond) -> None:
        del self._deadlines[run_id]
        with suppress(LeviathError):  # it has another owner by now
            self.obey(self._engine.open(run_id), unanswered)

    def _withdraw_deadline(self, run: Run) -> None:
        if deadline := self._deadlines.pop(run.state.id, None):
            deadline.cancel()

    def answer(self, run: Run, answer: Answer, attached: tuple[attachments.Accepted, ...] = ()) -> None:
        self._withdraw_deadline(run)
        run.emit(e.Answered(answer, attachments.changes(attached)))
        attachments.keep(run, attached)
        run.guard_is_fresh = False
        self._engine.wake(run)

    def _message(self, run: Run, message: o.Message) -> None:
        run.state.check_message(message.text, message.region, bool(message.attached))
        run.emit(e.Messaged(message.text, message.region, attachments.changes(message.attached), taint=message.taint))
        attachments.keep(run, message.attached)
        run.tree.members[run.state.id].is_finished = False
        self._engine.wake(run)

    # Pausing and resuming

    def _pause(self, run: Run, wait: Wait | None) -> None:
        """A pause with a cause replaces one without."""
        state = run.state
        if not state.finish and not (state.pause and (state.pause.wait or not wait)):
            run.emit(e.Paused(wait))
        self._pass_on(run, o.PauseToo(wait))

    def pause_at_cap(self, run: Run, capped: Member) -> None:
        """`run` was about to pass the cap of `capped`, which is itself or an ancestor."""
        assert capped.max_cost_usd is not None
        remedy = (
            f"the next call would pass the spend cap of ${capped.max_cost_usd:g} (${capped.spent_usd:.4f} is spent): "
            f"raise it with `lev resume {capped.id} --max-cost USD`"
        )
        wait = Wait("needs_setup", blocker="spend_cap", remedy=remedy)
        self._pause(run, wait)
        if capped.id != run.state.id:
            self._engine.tell(run, capped.id, o.CapReached(capped.max_cost_usd, wait))

    def _check_resume(self, run: Run, cap: float | None) -> None:
        state, peek = run.state, self._engine.peek
        going = [member.id for member in run.tree.subtree(state.id) if not member.is_finished]
        if not (state.status == "cancelled" or (cap and going) or any(peek(each).pause for each in going)):
            raise LeviathError(f"run {state.id} is {state.status}: only a paused or cancelled run can be resumed")

    def _resume(self, run: Run, cap: float | None, revives: bool, *, with_parent: bool) -> None:
        state = run.state
        is_revived = revives and state.status == "cancelled"
        if state.pause or is_revived or (cap and not run.tree.is_over(state.id)):
            run.emit(e.Resumed(cap))
            member = run.tree.members[state.id]
            member.is_finished, member.max_cost_usd = state.finish is not None, state.max_cost_usd
            run.guard_is_fresh = False
            self._engine.providers.reset_breakers()
            if is_revived and state.launch.parent:
                self._engine.tell(run, state.launch.parent, o.Revived(state.id, with_parent))
            self._report_lost_children(run, revives)
            self._engine.wake(run)
        self._pass_on(run, o.ResumeToo(revives), to_finished=revives)

    def _report_lost_children(self, run: Run, revives: bool) -> None:
        """Tell a resumed run of those that it waits for which were cancelled along with it, and will not come back."""
        tree, peek = run.tree, self._engine.peek
        for child in sorted(run.state.batch.awaited) if run.state.batch else ():
            if tree.members[child].is_finished:
                path = (peek(it.id) for it in takewhile(lambda it: it.id != run.state.id, tree.lineage(child)))
                follow = all(it.finish.with_parent for it in path if it.finish and it.status == "cancelled")
                lost = peek(child)  # on a cluster it may have been resumed this instant
                if lost.finish and not (revives and follow and lost.status == "cancelled"):
                    run.emit(_ended(lost))

    # Ending

    def cancel(self, run: Run) -> None:
        """A run that has finished stays as it is, and so do the children that outlive it."""
        if not run.state.finish:
            self._cancel(run, e.Finished("cancelled"), run.state.launch.parent)

    def _cancel(self, run: Run, finished: e.Finished, survivor: str | None) -> None:
        if not run.state.finish:
            self._end(run, finished, survivor)
            run.stop()
        self._pass_on(run, o.CancelToo(survivor))

    def crash(self, run: Run, bug: Exception) -> None:
        """A bug costs the run that met it, and no other."""
        if not run.state.finish:
            log.error("run %s hit a bug", run.state.id, exc_info=bug)
            report = f"internal error, {bug!a:.500}: please report it, with the log"
            self.end(run, e.Finished("error", str(bug) if isinstance(bug, LeviathError) else report))
            run.stop()

    def end(self, run: Run, finished: e.Finished) -> None:
        if not run.state.finish:
            self._end(run, finished, run.state.launch.parent)

    def _end(self, run: Run, finished: e.Finished, survivor: str | None) -> None:
        """`survivor` and the runs above it hear of it, as any of them may be waiting for it."""
        state = run.state
        if finished.status != "cancelled":
            for message in state.inbox:
                run.emit(e.Warned(f"the run ended before its model read this message: {message.text[:200]}"))
        self._withdraw_deadline(run)
        self._engine.answer_checks.pop(state.id, None)
        self._engine.toolbox.servers.release(state.id, self._engine.config)
        run.emit(finished)
        run.tree.members[state.id].is_finished = True
        for member in run.tree.lineage(survivor):
            self._engine.tell(run, member.id, o.Ended(_ended(state), finished.with_parent))

    def charge(self, run: Run) -> None:
        tree = run.tree
        tree.set_spend(run.state.id, run.state.tally.cost_priced_usd)
        root = tree.members[run.state.launch.root]
        before, tree.checked_usd = tree.checked_usd, root.spent_usd
        for threshold in self._engine.config.limits.notify_spend_usd:
            if before < threshold <= root.spent_usd:
                self._engine.tell(run, root.id, o.Spent(threshold, root.spent_usd))


def not_open(question_id: str) -> LeviathError:
    return LeviathError(f"there is no open question '{question_id}': `lev respond` lists them")


def _check_pause(state: State) -> None:
    if state.finish or state.pause or state.question:
        why = "waiting on a person" if state.question else "already paused" if state.pause else state.status
        raise LeviathError(f"run {state.id} cannot be paused: it is {why}")


def _is_at_cap(state: State) -> bool:
    return bool(state.pause and state.pause.wait and state.pause.wait.blocker == "spend_cap")


def _ended(state: State) -> e.ChildEnded:
    assert state.finish
    failure = state.finish.error
    if state.status == "cancelled":
        failure = "it was cancelled"
    elif not failure and state.stage.require_output and state.output is None:
        failure = f"it ended in stage '{state.stage.name}' without the answer that the stage requires"
    last_reply = "" if state.output else state.last_reply
    sources, taint = state.window.text(SOURCES), state.window.peak_taint
    return e.ChildEnded(state.id, state.status, failure, state.output, last_reply, sources, state.artifacts, taint)
