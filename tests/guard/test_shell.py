"""The shell judge, line by line. In the workdir, `out` is a link that leads out of it and `in` one that does not."""

import gc
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.guarded import Guarded, put

from leviath.guard.shell import MAX_LINE_LENGTH, read_line
from leviath.guard.shell_syntax import Syntax

PASSES = r"""
ls
ls -la sub
ls *.txt
ls sub/../a.txt
ls \⏎  -l
cat a.txt
cat in/b.txt
cat "a.txt" 'sub/b.txt'
cat missing\ file
cat WORK/a.txt
cat /dev/null
cat < a.txt
cat <<< hello
cat <<'END'⏎$(touch x) `touch y` > z⏎END
cat <<END⏎plain $HOME \$(not) \`this\`⏎END
cat <<-END⏎⇥indented⏎⇥END
cat <<END | grep x⏎x⏎END
cat <(ls) <(echo b)
head -n 5 a.txt | tail -1
wc -l < a.txt
grep -rn "foo$" .
grep -E '^(a|b)$' a.txt
grep /api/v1 a.txt
grep -r --include=*.py x .
cut -d/ -f1 a.txt
cut -d / -f1 a.txt
tr / _ < a.txt
diff a.txt sub/b.txt
diff -r sub in
echo * sub/*.txt what?
test -n "$HOME" && test "$USER" = me
jq '.a | length' a.txt
du -sh .
stat a.txt
echo
echo /etc/passwd ~/.ssh ../x
echo $HOME "${USER:-me}" ${#PATH}
echo 'a; touch b > c'
echo "a > b; \$(c) \`d\`"
echo "two⏎lines"
echo a\;b \> c
echo a#b # touch c
echo $((2 + 3 * (4 - 1)))
echo $(wc -l < a.txt)
echo "in $(pwd) at $(date)"
echo é ☃
printf '%s\n' /etc/passwd "$HOME"
printf 'a\n' >&2
ls 2>&1
ls >/dev/null 2>&1
ls &>/dev/null
ls 2>/dev/stderr
ls >/dev/fd/2
ls > NUL
ls 2>&-
ls; pwd
ls && pwd || true
ls & pwd
ls⏎⏎pwd
ls &&⏎  pwd
ls |& cat
! ls
(ls; pwd)
{ ls; pwd; }
cd sub && cat b.txt
cd sub && cat ../a.txt
cd sub; cat ../a.txt
cd sub 2>/dev/null && ls | cat && cat ../a.txt
cd sub && cd .. && ls
if test -d sub; then ls; elif false; then pwd; else true; fi
while false; do ls; done
for n in 1 2; do printf $n; done
for i in 1 2; do echo $((i * 2)); done
for f in *.txt; do wc -l "$f"; done
case a in a) ls;; *) pwd;; esac
set -euo pipefail; ls; exit $?
sleep 1 & wait $!
date +%Y/%m/%d
hostname -f
ps aux
ps -ef
which python
git status
git log --oneline -5
git diff HEAD~1..HEAD -- sub
git show HEAD:a.txt
git branch
git branch -avv
git branch --show-current
git branch --list 'fix*'
git branch --contains HEAD
git remote -v
git remote get-url origin
"""

ASKS = r"""
touch a
rm -rf sub
./ls
/bin/ls
find . -name x
sed -n 1p a.txt
env ls
time ls
command ls
exec ls
ls; touch a
ls && touch a
ls || touch a
ls & touch a
ls | tee a
ls⏎touch a
(touch a)
{ touch a; }
! touch a
if touch a; then ls; fi
while touch a; do ls; done
case a in a) touch b;; esac
case $(touch a) in a) ls;; esac
for f in $(touch a); do ls; done
echo $(touch a)
echo "x $(touch a)"
echo $(echo $(touch a))
echo ${x:-$(touch a)}
echo ${x:-`touch a`}
echo "${x:-`touch a`}"
echo ${x@P}
echo ${!x}
echo ${x:=a}
echo ${x[y]}
echo ${x:y}
echo `ls`
echo $((x))
echo $(($1))
echo $[x]
echo $(( $(touch a) ))
echo $((touch a) )
((x))
for ((i = 0; i < 1; i++)); do ls; done
for i in 'a[$(touch a)]'; do echo $((i)); done
for PATH in .; do ls; done
for n in -vPATH; do printf $n x; done
cat <(touch a)
ls >(touch a)
cat <<< $(touch a)
cat <<END⏎$(touch a)⏎END
cat <<END⏎  $(touch a)⏎END
cat <<END⏎`touch a`⏎END
cat <<END⏎no end
cat <<END | touch a⏎x⏎END
cat <<END && touch a⏎x⏎END
cat <<END /etc/passwd⏎x⏎END
cat <<END⏎EN\⏎D⏎touch a⏎END
cat <<E"N"D⏎END⏎touch a⏎E"N"D
echo a⏎\touch a
ls⏎\⏎touch a
l\⏎s
ls &>/dev/null touch a
echo "open
echo $(ls
echo x > a
echo x >> a
echo x >| a
echo x >&a
ls 2> a
ls &> a
ls <> a
> a
2>a ls
{ ls; } > a
cat > a <<'END'⏎x⏎END
cat <<'END' > a⏎x⏎END
echo x > $F
echo x 3<a.txt >/dev/fd/3
echo x > /dev/tcp/localhost/1
cat < /dev/udp/localhost/1
A=1
A=1 ls
A=1 B=2
export A=1
unset A
eval ls
source a.txt
. a.txt
trap ls EXIT
alias ls=rm
ls() { true; }
$SHELL -c ls
"git status"
l*
set -k
jobs -x touch a
printf -v PATH x
printf %n PATH
test -v 'a[$(touch a)]'
cat /etc/passwd
cat ~/.ssh/id
cat ~root/x
cat $HOME/x
cat "$(echo x)"
cat ../x
cat sub/../../x
cat out/secret
cat out/../x
cat o*/secret
cat .*/x
cat */*/*/*/x
cat {..,sub}/x
cat $'\x2fetc'
cat < /etc/passwd
cat 2>/dev/null /etc/passwd
echo $(< /etc/passwd)
for f in ../x; do cat $f; done
for f in 'a /etc/passwd'; do cat $f; done
ls /
cd
cd -
cd ..
cd out
cd $X && ls
cd missing; cat ../x
(cd sub); cat ../x
cd sub | true; cat ../x
cd sub & cat ../x
false && cd sub; cat ../x
if false; then cd sub; fi; cat ../x
for n in 1 2; do cd sub; done; ls
grep x /etc/passwd
grep -e x /etc/passwd
grep -f /etc/passwd a.txt
grep -rf/etc/passwd .
grep --file=/etc/passwd a.txt
grep -R x .
diff -r . sub
diff -N . sub
ls -RL
du -aL
echo ../*
echo out/*
echo */*
echo $HOME/*
cd out; echo *
for f in ../*; do echo $f; done
test -n $X
test -f "$X"
test -n "$@"
pgrep -F /etc/passwd
git show HEAD:../x
wc --files0-from=a.txt
file -C -m a.txt
jq -n 'import "x" as $x; $x'
date -s tomorrow
hostname other
ps eww
git push
git -C sub status
git diff --output=a
git diff --ext-diff
git diff --no-index /etc/passwd a.txt
git branch new
git branch -D old
git branch --list -D old
git branch -m a b
git branch --set-upstream-to=a
git remote add a b
git remote -v remove a
"""

DENIED = r"""
echo x > ../a
echo x > ROOT/a
echo x >> ~/a
echo x > out/a
echo x > out/../a
echo x > o*/secret
echo x >& ../a
ls &> ../a
ls <> ../a
cd .. && echo x > a
cd ..; echo x > a
cd .. && ls | cat > a
cd .. && ls > /dev/null | cat && echo x > a
cd out && echo x > a
cd && echo x > a
cd "$HOME" && echo x > a
pushd .. && echo x > a
(cd .. && echo x > a)
(cd sub); echo x > ../a
cd missing; echo x > ../a
cd sub > ../a
echo $(ls > ../a)
eval ls > ../a
cat <<END > ../a⏎x⏎END
f() { echo x > ../a; }
echo `ls` > a
echo "open > a
cat > a <<END⏎$(date)⏎END
cat ~/.leviath/config.toml
cat $HOME/.leviath/yolo.toml
cat "${HOME}/.leviath/mime_types.toml"
python -c "open('ROOT/home/.leviath/config.toml')"
cd ~/.leviath && touch tools/a.rhai
cd ~/.leviath; cat conf*
cp a.txt ../home/.leviath/providers
dd of=../home/.config/leviath/policy.toml
"""

RUNS_UNATTENDED = r"""
cd sub && echo x > ../a
mkdir new && cd new && echo x > ../a
(cd ..); echo x > a
cd .. && echo x > work/a
echo x > $F
echo `ls`
cat ~/.leviath/tools-of-mine
cat > a.md <<'END'⏎`code` $(x) > ../y⏎END
cat > a.py <<END⏎print(1 > 0)⏎END⏎python a.py 2>&1 | tail -5
python -c "print(1 > 0)" && [ -f a ] && [[ a < b ]]
"""

KEYS = {
    "npm test -s": ["npm test"],
    "ls -l a": ["ls"],
    "sleep 5": ["sleep"],
    'git "push"': ["git"],
    "make $TARGET": ["make"],
    "cd sub; echo a; printf b": ["cd", "echo", "printf"],
    "A=1 B=2 cargo build": ["cargo build", "env:A", "env:B"],
    "export A=1 B; unset C": ["env:A", "env:B", "env:C"],
    "make > log 2>&1 < a": ["make", ">log"],
    "make >log all": ["make all", ">log"],
    "if a; then b; else c; fi": ["a", "b", "c"],
    "[ -f a ] && make": ["[", "make"],
    "for n in 1; do make; break; done; wait": ["make"],
    "a $(b c) <(d) $((1))": ["b c", "d", "a"],
    "export A=$B": [],
    "make; eval x": [],
}


def lines(table):
    return [line.replace("⏎", "\n").replace("⇥", "\t") for line in table.strip().split("\n")]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("judge").resolve()
    for name in ("work/a.txt", "work/sub/b.txt", "elsewhere/secret"):
        put(root / name, "x")
    (root / "work/out").symlink_to(root / "elsewhere")
    (root / "work/in").symlink_to("sub")
    return root


@pytest.fixture(scope="module")
def attended(root):
    return Guarded(root)


@pytest.fixture(scope="module")
def unattended(root):
    return Guarded(root, yolo=True)


def judge(guarded, line):
    return guarded.shell(line.replace("WORK", str(guarded.work)).replace("ROOT", str(guarded.root)))


@pytest.mark.parametrize("line", lines(PASSES))
def test_a_line_that_only_looks_inside_the_workdir_passes(attended, line):
    assert judge(attended, line) == "allow"


@pytest.mark.parametrize("line", lines(ASKS))
def test_any_other_line_asks(attended, line):
    assert judge(attended, line) == "ask"


@pytest.mark.parametrize("line", lines(DENIED))
def test_a_redirect_outside_or_a_locked_file_is_denied_even_unattended(unattended, line):
    assert judge(unattended, line) == "deny"


@pytest.mark.parametrize("line", lines(RUNS_UNATTENDED))
def test_lines_that_only_resemble_those_run_unattended(unattended, line):
    assert judge(unattended, line) == "allow"


@pytest.mark.parametrize(("line", "keys"), KEYS.items())
def test_keys(line, keys):
    assert list(read_line(line).keys) == keys


@pytest.mark.parametrize(
    "line",
    [
        "( " * 1000 + "ls" + " )" * 1000,
        "echo " + "$(" * 3000,
        "ls " * MAX_LINE_LENGTH,
        "cd a; " * 50,
        "ls|" * 9000 + "ls",
        "<<" * 50_000,
        "ls\0",
        "ls\rpwd",
    ],
    ids=["deep", "unclosed", "long", "wandering", "many", "tangled", "nul", "return"],
)
def test_an_extreme_line_has_no_keys(attended, line):
    assert attended.decide("shell", command=line).keys == ()


@pytest.mark.parametrize(
    "line", ["[[ 'a[$(id)]' -eq 1 ]]", "[ -v 'a[$(id)]' ]", "let 'a[$(id)]'", "printf -v 'a[$(id)]' x"]
)
def test_no_approval_covers_a_command_hidden_in_a_subscript(attended, line):
    assert attended.shell(line, grants=("[[", "[", "let", "printf")) == "ask"


def test_a_link_through_proc_is_not_judged_by_where_it_leads_this_process(tmp_path, monkeypatch):
    it = Guarded(tmp_path)
    put(it.work / "sub/a")
    (it.work / "sub/link").symlink_to("/proc/self/cwd/other")
    (it.work / "sub/other").symlink_to(put(tmp_path / "outside"))
    monkeypatch.chdir(it.work)
    assert (it.shell("cd sub && cat link"), it.shell("grep -R x sub")) == ("ask", "ask")


@pytest.mark.parametrize("line", ["grep -r x .", "grep -R x", "ls -R", "diff -r home sub", "git diff --no-index . a"])
def test_a_search_that_would_come_upon_the_data_root_asks(tmp_path, line):
    assert Guarded(tmp_path, workdir=".").shell(line) == "ask"


def test_links_that_stay_inside_may_be_followed(tmp_path):
    it = Guarded(tmp_path)
    put(it.work / "sub/a").with_name("up").symlink_to("..")
    assert it.shell("grep -R x .; ls -RL; du -L") == "allow"


def test_a_long_heredoc_is_data(attended):
    assert attended.shell("cat <<'END'\n" + "é☃ $(touch a) > b\n" * 4000 + "END") == "allow"


PIECES = [
    *"\n\n  ;&|()'\"`\\#<>{}$",
    "echo ",
    "cat ",
    "touch made",
    "$(",
    "${x:-",
    "<<E",
    "<<'E'",
    "\nE\n",
    "\\\n",
    "a",
]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=6), st.lists(st.sampled_from(PIECES), max_size=4))
def test_a_line_that_passes_makes_no_file_in_a_real_shell(tmp_path_factory, attended, before, after):
    line = "".join(["echo ", *before, "touch made", *after])
    if attended.shell(line) == "allow":
        scratch = tmp_path_factory.mktemp("shell")
        subprocess.run(["bash", "-c", line], cwd=scratch, stdin=subprocess.DEVNULL, capture_output=True)
        assert not list(scratch.iterdir())


def test_the_tree_of_a_line_is_freed():
    read_line("echo once >> notes.txt")
    gc.collect()
    assert not [it for it in gc.get_objects() if type(it) is Syntax and it.source.startswith(b"echo once")]
