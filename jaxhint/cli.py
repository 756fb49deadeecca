"""The command line. Each command is one call of the Python API, imported only when it runs."""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import jaxhint
from jaxhint.errors import InputError, unknown
from jaxhint.messages import say, warn

Arguments = argparse.Namespace
_DATA = "a folder with the public LEARN files, or a list of clips; by default the bundled data"
_MODEL = "a saved model or a run folder; by default the standard one is trained once and cached"
_ACTIONS = 'ALE action names or numbers, with repeats: "DOWN*20 LEFT*5 FIRE"'


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def _train(arguments: Arguments) -> None:
    from jaxhint.sweep.config import parse_overrides

    overrides = parse_overrides(arguments.rest)
    if arguments.dry_run:
        say(jaxhint.dry_run(arguments.config, overrides, out=arguments.out))
    elif not arguments.out:
        raise InputError("--out DIR is required")
    else:
        summary = jaxhint.train(
            arguments.config, overrides, out=arguments.out, cluster=arguments.cluster
        )
        speed = summary["steps_per_second"]
        say(f"Results are in {arguments.out}" + (f" ({speed:,.0f} steps/s)" if speed else ""))


def _presets(_: Arguments) -> None:
    from jaxhint.sweep.presets import PRESETS, presets

    for name in presets():
        first_line = (PRESETS / f"{name}.toml").read_text(encoding="utf-8").partition("\n")[0]
        say(f"{name:22} {first_line.removeprefix('# ')}")


def _report(arguments: Arguments) -> None:
    options = arguments.baseline, arguments.by, dict(arguments.rename), arguments.order
    say(jaxhint.write_report(arguments.rest, arguments.out, *options))


def _evaluate(arguments: Arguments) -> None:
    for row in jaxhint.evaluate(
        arguments.run, arguments.member, arguments.episodes, arguments.video
    ):
        rate = row["success_rate"]
        outcome = f"return {row['mean_return']:.2f}" if rate is None else f"success {rate:.1%}"
        played = f"length {row['mean_length']:.0f}  over {row['episodes']} episodes"
        say(f"{row['id']}  {outcome}  {played}")


def _tasks(arguments: Arguments) -> None:
    for task in jaxhint.tasks(arguments.rest, arguments.data, arguments.out):
        start = "power-on" if task.start is None else f"{task.source} start"
        say(f"{task.name}: {task.game}, {start}, goal {task.goal}")
        for number, hint in enumerate(task.hints, start=1):
            say(f"  {number}. {hint}")


def _start(arguments: Arguments) -> None:
    from jaxhint.envs.goals import MONTEZUMA, MONTEZUMA_ADDRESSES

    actions = " ".join(arguments.rest)
    ram = jaxhint.make_start(
        arguments.game, actions, arguments.out, arguments.frame_skip, arguments.start
    )
    named = MONTEZUMA_ADDRESSES.items() if arguments.game == MONTEZUMA else ()
    say(", ".join([f"Saved {arguments.out}", *(f"{name} {ram[at]}" for name, at in named)]))


def _ram(arguments: Arguments) -> None:
    episode = " ".join(arguments.rest) or None
    say(jaxhint.probe_ram(arguments.where, episode, arguments.start, arguments.frame_skip))


def _hint(arguments: Arguments) -> None:
    options = arguments.model, arguments.data, arguments.samples, arguments.seed, arguments.out
    greedy, *sampled = jaxhint.hint(arguments.state, *options)
    say("\n".join([f"greedy:  {greedy}", *(f"sampled: {hint}" for hint in sampled)]))


def _score(arguments: Arguments) -> None:
    actions = " ".join(arguments.rest)
    relevance, unknown_words = jaxhint.score(
        arguments.sentence, actions, arguments.model, arguments.data
    )
    say(f"R = {relevance:.3f}")
    if unknown_words:
        say(f"R does not know: {', '.join(unknown_words)}")


def _play(arguments: Arguments) -> None:
    options = arguments.out, arguments.start, arguments.model, arguments.seed
    for attempt in jaxhint.play(arguments.rest, *options):
        unknown_words = f" (unknown: {', '.join(attempt.unknown_words)})" * bool(
            attempt.unknown_words
        )
        say(f"{attempt.hint}: {attempt.outcome} after {attempt.steps} steps{unknown_words}")
    say(f"Saved {arguments.out}")


def _follower(arguments: Arguments) -> None:
    from jaxhint.sweep.config import parse_overrides

    recipe = parse_overrides(arguments.rest)
    if misplaced := recipe.keys() & {"out", "clips", "game"}:
        raise InputError(f"write --{min(misplaced)} VALUE, not {min(misplaced)}=VALUE")
    follower = jaxhint.train_follower(arguments.out, arguments.clips, arguments.game, **recipe)
    say(f"The follower in {arguments.out} is {follower.describe()}")


def _data(arguments: Arguments) -> None:
    from jaxhint.files import user_path

    say(jaxhint.fetch_learn(user_path(arguments.out) if arguments.out else None))


def _bench(arguments: Arguments) -> None:
    from jaxhint.sweep.config import parse_overrides

    sizes = arguments.envs, arguments.members, arguments.seconds
    jaxhint.bench(arguments.config, parse_overrides(arguments.rest), *sizes, out=arguments.out)


def _counts(text: str) -> list[int]:
    return [int(count) for count in text.split(",")]


def _parsers() -> tuple[_Parser, dict[str, _Parser]]:
    parser = _Parser(prog="jaxhint", description=jaxhint.__doc__)
    parser.add_argument("--version", action="version", version=jaxhint.__version__)
    commands = parser.add_subparsers(metavar="COMMAND", required=True)

    def command(name: str, run: Callable[[Arguments], None], summary: str) -> Callable[..., Any]:
        one = commands.add_parser(name, help=summary, description=summary)
        one.set_defaults(command=run)
        return one.add_argument

    add = command("train", _train, "run or resume a study")
    add("config", metavar="PRESET_OR_FILE.toml")
    add(
        "rest",
        nargs="*",
        default=[],
        metavar="key=value",
        help="TOML values; a list sweeps a setting",
    )
    add("--out", metavar="DIR", help="the run folder; the same command resumes it")
    add("--dry-run", action="store_true", help="list the members and estimate their memory")
    add("--cluster", choices=["slurm", "local"], help="run the waves as an array, through submitit")

    command("presets", _presets, "list the presets")

    add = command("report", _report, "write a page, figures, tables and CSV for run folders")
    add("rest", nargs="+", metavar="DIR")
    add("--out", metavar="DIR", help="default: report/ in the first run folder")
    add("--by", metavar="KEY", help="one arm for each `hint`, or each value of a swept setting")
    add("--baseline", metavar="ARM", help="the method or arm that the others are compared with")
    add("--rename", nargs=2, action="append", default=[], metavar=("ARM", "NAME"), help="for each")
    add("--order", nargs="+", default=[], metavar="ARM", help="these come first, in this order")

    add = command("eval", _evaluate, "play fresh episodes with a run's saved policies")
    add("run", metavar="DIR")
    add("--member", default="", metavar="ID", help="only members whose id starts with this")
    add("--episodes", type=int, help="default: the run's eval_episodes")
    add("--video", action="store_true", help="write a GIF of each to DIR/videos")

    add = command("tasks", _tasks, "list tasks, and draw their starts, goals and hints")
    add("rest", nargs="*", default=[], metavar="SUITE_FILE_OR_NAME")
    add("--data", metavar="DIR", help=_DATA)
    add("--out", metavar="FILE.png", help="draw them here")

    add = command("start", _start, "turn an action sequence into a saved start")
    add("game", help="an ALE game, such as montezuma_revenge")
    add("rest", nargs="+", metavar="ACTIONS", help=_ACTIONS)
    add("--out", required=True, metavar="FILE.npy")
    add("--frame-skip", type=int, default=4, help="frames for each action (default: 4)")
    add("--from", dest="start", metavar="FILE.npy", help="begin here, not at power-on")

    add = command("ram", _ram, "show which RAM bytes follow the player or an event; check a goal")
    add("where", metavar="GAME_OR_TASK", help="an ALE game, a task's name or a task file")
    add("rest", nargs="*", default=[], metavar="ACTIONS", help=f"{_ACTIONS}; or a start's .npy")
    add("--frame-skip", type=int, default=4, help="frames for each action (default: 4)")
    add("--from", dest="start", metavar="FILE.npy", help="begin here, not at power-on")

    add = command("hint", _hint, "print H's hints for a state, and draw its attention")
    add("state", help="a task's name, a saved start (.npy) or a screenshot")
    add("--model", metavar="PATH", help=_MODEL)
    add("--data", metavar="DIR", help=_DATA)
    add("--samples", type=int, default=3, help="sampled hints after the greedy one (default: 3)")
    add("--seed", type=int, default=0)
    add("--out", metavar="FILE.png", help="draw the attention here")

    add = command("score", _score, "print R for a sentence and a list of actions")
    add("sentence")
    add("rest", nargs="+", metavar="ACTIONS", help=_ACTIONS)
    add("--model", metavar="PATH", help=_MODEL)
    add("--data", metavar="DIR", help=_DATA)

    add = command("play", _play, "film the follower as it carries out hints, one after another")
    add("rest", nargs="+", metavar="HINT")
    add("--out", required=True, metavar="FILE.gif")
    add(
        "--start", metavar="TASK_OR_FILE", help="a task's name or a saved start (default: power-on)"
    )
    add("--model", metavar="PATH", help="a follower of your own (default: the one that ships)")
    add("--seed", type=int, default=0)

    add = command("follower", _follower, "train a follower, on generated clips or on your own")
    add("rest", nargs="*", default=[], metavar="key=value", help="such as frames=1e6 or seed=1")
    add("--out", required=True, metavar="DIR", help="the same command resumes there")
    add("--clips", metavar="PATH", help="your own: a .jsonl or .csv file")
    add("--game", default="montezuma_revenge", help="the ALE game that they show")

    add = command("data", _data, "download the public data, and print its folder")
    add("action", choices=["fetch"])
    add("name", choices=["learn"])
    add("--out", metavar="DIR", help="default: the cache")

    add = command("bench", _bench, "measure speed and memory on this machine")
    add("config", nargs="?", default="ppo-atari", metavar="PRESET_OR_FILE.toml")
    add("rest", nargs="*", default=[], metavar="key=value")
    add("--envs", type=_counts, metavar="N,N", help="environments a member (default: the config's)")
    add("--members", type=_counts, default=[1, 4], metavar="N,N", help="default: 1,4")
    add("--seconds", type=float, default=10, help="to time each size for (default: 10)")
    add("--out", default="runs/bench", metavar="DIR", help="for bench.json and bench.png")
    return parser, commands.choices


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    # numpy's products here are tiny, and its idle threads would spin on XLA's cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    parser, commands = _parsers()
    try:
        if not words or words[0].startswith("-"):
            parser.parse_args(words or ["--help"])
        if words[0] not in commands:
            raise unknown("command", words[0], commands)
        arguments = commands[words[0]].parse_intermixed_args(words[1:])
        arguments.command(arguments)
    except (InputError, FileExistsError, NotADirectoryError, PermissionError) as error:
        return _fail(error, 2)
    except KeyboardInterrupt:
        return _fail(
            "stopped" + "; the same command resumes" * (words[0] in ("train", "follower")), 130
        )
    except OSError as error:
        return _fail(error, 1)
    return 0


def _fail(reason: object, status: int) -> int:
    warn(" ".join(str(reason).splitlines()))
    return status
