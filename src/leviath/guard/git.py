"""Whether a repository would have git run a program of its own choosing when git only looks at it."""

import os
import re
from collections.abc import Mapping

from leviath.paths import within

_PATIENCE_SECS = 2
_MAX_REPOSITORIES = 32
_RUNS_PROGRAM = re.compile(
    r"core\.(pager|alternaterefscommand)|core\.fsmonitor(?!\n(false|true)$)|diff\.(external|.*\.(command|textconv))"
    r"|(filter|pager|hook)\..*|gpg\.(.*\.)?program|merge\..*\.driver"
    r"|extensions\.partialclone|remote\..*\.(promisor|partialclonefilter)"  # these fetch what is missing
)


def own_program(directory: str, environ: Mapping[str, str]) -> str | None:
    """What names such a program, in the repository around `directory` or in a submodule of it.

    Git is asked, with commands that run nothing, because only it knows where its settings come from.
    """
    import subprocess

    def git(place: str, *words: str) -> str:
        done = subprocess.run(
            ["git", *words], cwd=place, env=environ, input=b"", capture_output=True, timeout=_PATIENCE_SECS
        )
        return os.fsdecode(done.stdout)

    places = [directory]
    try:
        for place in places:
            fields = git(place, "config", "--list", "--show-scope", "-z").split("\0")
            for scope, setting in zip(fields[::2], fields[1::2], strict=False):
                if scope in ("local", "worktree") and (found := _RUNS_PROGRAM.match(setting)):
                    return f"the repository's setting {found[0]}"
            hook = git(place, "rev-parse", "--git-path", "hooks/post-index-change").removesuffix("\n")
            if hook and os.path.lexists(os.path.join(place, hook)):
                return "the repository's post-index-change hook"
            top = git(place, "rev-parse", "--show-toplevel").removesuffix("\n")
            if top and not within(os.path.realpath(place), top):
                return "the repository's setting core.worktree"
            listing = git(top, "ls-files", "--stage", "-z") if top else ""
            inner = (os.path.join(top, path) for path in re.findall(r"\x00160000 [^\t]*\t([^\0]*)", f"\0{listing}"))
            places += [path for path in inner if os.path.lexists(os.path.join(path, ".git"))]
            if len(places) > _MAX_REPOSITORIES:
                return f"one of over {_MAX_REPOSITORIES} submodules"
    except FileNotFoundError:  # there is no git, or no such directory
        return None
    except (OSError, subprocess.TimeoutExpired):
        return "a repository that cannot be inspected"
    return None
