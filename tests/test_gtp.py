import sys

import pytest
import torch
from gnugo import GNUGO, Player, gnugo, play

from netloupe.data.go.games import vertices
from netloupe.gtp import Engine
from netloupe.models.policy import Policy, symmetries


def talk(run, *lines):
    return [reply.strip() for reply in Engine(run).replies(lines)]


@pytest.mark.skipif(not GNUGO, reason="needs GNU Go")
def test_whole_games_against_gnu_go_with_either_colour(go_run):
    with Player(sys.executable, "-m", "netloupe", "gtp", str(go_run.path)) as ours:
        for order in (1, -1):
            with gnugo(level=0) as theirs:
                assert len(play(*[ours, theirs][::order], 9)) > 20
                rows = ours.ask("showboard").splitlines()[1:]
                board = "".join("".join(row.split()[1:]) for row in rows)
                for colour, sign in (("black", "X"), ("white", "O")):
                    own = {name for name, s in zip(vertices(9), board, strict=False) if s == sign}
                    assert own == set(theirs.ask(f"list_stones {colour}").split())


@pytest.mark.skipif(not GNUGO, reason="needs GNU Go")
def test_handicap_stones_lie_where_gnu_go_puts_them(go_run):
    engine = Engine(go_run)
    with gnugo() as theirs:
        for engine.size in (9, 13, 19):
            for count in range(2, 10):
                theirs.ask(f"boardsize {engine.size}")
                engine.events.clear()
                ours = engine.fixed_handicap([str(count)])
                assert set(ours.split()) == set(theirs.ask(f"fixed_handicap {count}").split())


def test_the_protocol(go_run):
    exchange = {
        "7 protocol_version # a comment\r": "=7 2",
        "known_command\tundo": "= true",
        "known_command dance": "= false",
        "8 dance": "?8 unknown command",
        "boardsize 19": "? unacceptable size",
        "boardsize nine": "? syntax error",
        "undo": "? cannot undo",
        "play BLACK e5": "=",
        "play w E5": "? illegal move",
        "play w Z99": "? illegal move",
        "play green A1": "? syntax error",
        "fixed_handicap 2": "? board not empty",
        "loadsgf nowhere.sgf": "? cannot load file",
        "quit": "=",
    }
    assert talk(go_run, "", "# nothing", *exchange, "name") == list(exchange.values())


def test_it_passes_when_only_its_eyes_are_left_or_all_is_settled(go_run):
    filled = " ".join(f"AB:{name}" for name in vertices(9)[:-1] if name not in ("A1", "J9"))
    walls = " ".join(f"AB:D{row} AW:E{row}" for row in range(1, 10))
    moves = [filled, f"{filled} W:pass", f"{walls} W:pass", f"{walls} AW:A1 W:pass", walls]
    results = go_run.predict(moves)
    assert [result["probabilities"] for result in results[:3]] == [{"pass": 1.0}] * 3
    assert {move[0] for move in results[3]["probabilities"]} == set("ABC")
    assert len(results[4]["probabilities"]) == 81 - 18
    assert go_run.predict(["D4 pass"])[0]["prediction"] != "pass"
    assert sum(results[4]["probabilities"].values()) == pytest.approx(1)


def test_a_turned_or_mirrored_position_gets_the_turned_answer():
    model = Policy((6, 7), 16, 2, allowed=0, marks=[1])
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    planes = torch.randint(2, (6, 49))
    planes[1] = torch.arange(49) == 9
    ways = symmetries(7)
    scores = model(planes[:, ways].transpose(0, 1).view(8, 6, 7, 7))
    assert len(set(map(tuple, ways.tolist()))) == 8
    assert scores[0][planes[0] > 0].std() > 0.1
    torch.testing.assert_close(scores, scores[0][ways], atol=1e-3, rtol=1e-4)
