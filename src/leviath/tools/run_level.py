"""The arguments of the tools that the run performs itself, because they need its state or a person."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from leviath.guard import names
from leviath.mime.parts import Delivery
from leviath.tomlkeys import Count, doc


class ArtifactFile(Struct, frozen=True):
    path: str
    name: str | None = None
    type: Annotated[str | None, doc("Mime type")] = None


class SubmitOutput(Struct, frozen=True):
    """Give the run's final answer. A later call replaces it."""

    content: Annotated[str, doc("The whole answer")]
    artifacts: Annotated[tuple[str | ArtifactFile, ...], doc("Workdir files that go with it")] = ()


class ContextAttach(Struct, frozen=True):
    """Put a workdir file of any type, such as an image, in a context region."""

    region: str
    path: str
    key: Annotated[str | None, doc("Replaces the entry with this key")] = None
    caption: str | None = None
    type: Annotated[str | None, doc("Mime type")] = None
    deliver: Delivery | None = None


class WorkItem(Struct, frozen=True):
    id: Annotated[str, doc("A short unique label")]
    context: Annotated[dict[str, Any], doc("Everything its worker needs to know")]


class FanOut(Struct, frozen=True):
    """Start one worker per item, in parallel, and get their results. Call it once, with no other tool."""

    items: tuple[WorkItem, ...]
    agent: Annotated[str | None, doc("The workers' agent, if the stage names none")] = None
    max_workers: Annotated[Count | None, doc("How many run at once")] = None


class AskUserText(Struct, frozen=True):
    """Ask the user an open question and wait for the answer."""

    prompt: str


class AskUserChoice(Struct, frozen=True):
    """Ask the user to pick one of the options."""

    prompt: str
    options: Annotated[tuple[str, ...], Meta(min_length=2)]


class AskUserConfirm(Struct, frozen=True):
    """Ask the user a yes or no question."""

    prompt: str


class PresentForReview(Struct, frozen=True):
    """Show the user a document and wait for feedback."""

    title: str
    markdown: str


class EditDocument(Struct, frozen=True):
    """Let the user edit a text. Returns their version."""

    content: str
    prompt: Annotated[str | None, doc("What to ask of them")] = None


class SpawnAgent(Struct, frozen=True):
    """Start a child agent in this workdir. Returns its id, or with `wait` its answer."""

    blueprint: Annotated[str, doc("An installed agent's name, or a path outside the workdir")]
    task: str
    wait: bool = False
    seed_context: Annotated[str | None, doc("Background to add to the task")] = None
    max_child_depth: Count | None = None
    output_format: str | None = None
    output_instructions: str | None = None
    parts: Annotated[tuple[str, ...], doc("Stored files to hand it, by name or hash")] = ()


class CheckAgent(Struct, frozen=True):
    """A child's status, and its answer if it has finished."""

    agent_id: str


class WaitForAgent(Struct, frozen=True):
    """Wait for a child to finish and get its answer."""

    agent_id: str


class SendToAgent(Struct, frozen=True):
    """Send a message to a running child."""

    agent_id: str
    message: str
    target_region: Annotated[str | None, doc("Default: its conversation")] = None


class KillAgent(Struct, frozen=True):
    """Cancel a child and its descendants."""

    agent_id: str


class RuntimeInfo(Struct, frozen=True):
    """This run's stage, iterations left, model, context use and tools."""


ARGUMENTS: dict[str, type[Struct]] = {
    names.SUBMIT_OUTPUT: SubmitOutput,
    names.CONTEXT_ATTACH: ContextAttach,
    names.FAN_OUT: FanOut,
    names.ASK_USER_TEXT: AskUserText,
    names.ASK_USER_CHOICE: AskUserChoice,
    names.ASK_USER_CONFIRM: AskUserConfirm,
    names.PRESENT_FOR_REVIEW: PresentForReview,
    names.EDIT_DOCUMENT: EditDocument,
    names.SPAWN_AGENT: SpawnAgent,
    names.CHECK_AGENT: CheckAgent,
    names.WAIT_FOR_AGENT: WaitForAgent,
    names.SEND_TO_AGENT: SendToAgent,
    names.KILL_AGENT: KillAgent,
    names.RUNTIME_INFO: RuntimeInfo,
}
