import random
import tarfile

import numpy as np
import pytest
from gnugo import GNUGO, gnugo
from sgfmill import boards, sgf, sgf_moves

from netloupe import UserError
from netloupe.data.go import games, planes
from netloupe.data.go.events import BLACK, WHITE
from netloupe.data.go.games import from_moves, to_moves, vertices
from netloupe.data.go.positions import PLANES, Position, Positions, at_end
from netloupe.data.modality import decode_all
from netloupe.data.request import Request

KO = "AB:D5 AB:C4 AB:D3 AW:E5 AW:F4 AW:E3 AW:D4 B:E4"


def marked(position, feature, value=""):
    plane = position.planes()[..., PLANES.index((feature, value))].flatten()
    return {vertices(position.game.size)[point] for point in np.flatnonzero(plane)}


def counts(position, feature):
    """Each point's count, from the feature's eight planes."""
    first = PLANES.index((feature, "1"))
    return (position.planes()[..., first : first + 8] @ np.arange(1, 9)).flatten()


def by_sgfmill(board):
    codes = {None: 0, "b": BLACK, "w": WHITE}
    return [[codes[point] for point in row] for row in reversed(board.board)]


@pytest.fixture(scope="module")
def real_games(real_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("go")
    with tarfile.open(real_data / "go-pro/go-pro.tar.gz") as archive:
        members = [member for member in archive if "/val/" in member.name][:20]
        archive.extractall(folder, members, filter="data")
    return sorted(folder.rglob("*.sgf"))


def test_the_planes_have_alphagos_order():
    assert len(PLANES) == 48
    assert PLANES[planes.SELF_ATARI] == ("Self-atari size", "1")
    assert PLANES[planes.SENSIBLE] == ("Sensibleness", "")
    position = at_end(from_moves("A1 pass C3 E5", 9))
    assert [marked(position, "Turns since", age) for age in "1234"] == [
        {"E5"},
        {"C3"},
        set(),
        {"A1"},
    ]
    assert marked(position, "Stone colour", "mover") == {"A1", "C3"}
    assert (len(marked(position, "Ones")), marked(position, "Zeros")) == (81, set())


def test_real_games_replay_as_in_sgfmill(real_games):
    for path in real_games:
        (game,) = games.in_file(str(path))
        board, moves = sgf_moves.get_setup_and_moves(sgf.Sgf_game.from_bytes(path.read_bytes()))
        assert (len(game.events), game.fault()[1]) == (len(moves), "")
        for played, (colour, point) in enumerate(moves, start=1):
            if point:
                board.play(*point, colour)
            assert Position(game, played).stones().tolist() == by_sgfmill(board)


@pytest.mark.parametrize("size", [9, 13, 19])
def test_random_games_end_and_every_count_agrees_with_sgfmill(size):
    chance, board, text, passes = random.Random(size), boards.Board(size), "", 0
    while passes < 2:
        position = at_end(from_moves(text, size))
        assert position.stones().tolist() == by_sgfmill(board)
        move = chance.choice(sorted(marked(position, "Sensibleness")) or ["pass"])
        text, passes = f"{text} {move}", (passes + 1) * (move == "pass")
        if move != "pass":
            point, before = games.point_of(move, size), len(board.list_occupied_points())
            board.play(size - 1 - point // size, point % size, " bw"[position.mover])
            captured = before + 1 - len(board.list_occupied_points())
            assert counts(position, "Capture size")[point] == min(8, captured)
    assert len(text.split()) > size * size


@pytest.mark.skipif(not GNUGO, reason="needs GNU Go")
def test_legal_moves_liberties_and_ladders_agree_with_gnu_go(real_games):
    names, ladders, agreed = vertices(19), 0, 0
    with gnugo() as referee:
        for path in real_games[:8]:
            (game,) = games.in_file(str(path))
            for played in range(30, len(game.events), 17):
                referee.ask(f"loadsgf {path} {played + 1}")
                position = Position(game, played)
                colour, after = " bw"[position.mover], counts(position, "Liberties after move")
                assert {names[p] for p in np.flatnonzero(after)} == set(
                    referee.ask(f"all_legal {colour}").split()
                )
                for point in np.flatnonzero(after)[::5]:
                    found = referee.ask(f"accuratelib {colour} {names[point]}").split()
                    assert after[point] == min(8, len(found))
                ours, is_hostile = (
                    counts(position, "Liberties"),
                    position.planes()[..., 1].flatten(),
                )
                for point in np.flatnonzero(ours):
                    assert ours[point] == min(8, int(referee.ask(f"countlib {names[point]}")))
                for point in np.flatnonzero((ours == 2) & is_hostile):
                    works, *move = referee.ask(f"ladder_attack {names[point]}").split()
                    ends = set(referee.ask(f"findlib {names[point]}").split())
                    caught = marked(position, "Ladder capture") & ends
                    ladders += 1
                    agreed += move[0] in caught if works != "0" else not caught
    print(agreed, ladders)
    assert (
        agreed > 0.93 * ladders > 300
    )  # a point may catch another chain, and kos are judged apart


def test_a_ladder_works_until_a_stone_lies_in_its_way():
    ladder = "AW:D4 AB:C4 AB:D3 AB:E3"
    for breaker, escapes in (("", set()), ("AW:Q16", {"E4"})):
        fleeing = at_end(from_moves(f"{ladder} {breaker} B:D5", 19))
        assert marked(fleeing, "Ladder escape") == escapes
        hunting = at_end(from_moves(f"{ladder} {breaker} W:pass", 19))
        assert marked(hunting, "Ladder capture") == (set() if escapes else {"D5"})


def test_ko_suicide_and_eyes():
    assert "D4" not in marked(at_end(from_moves(KO, 9)), "Sensibleness")
    assert "D4" in marked(at_end(from_moves(f"{KO} A9 A1", 9)), "Sensibleness")
    repeating = at_end(from_moves(f"{KO} pass pass", 9))  # legal in a record, and never suggested
    assert "D4" not in marked(repeating, "Sensibleness")
    from_moves(f"{KO} pass pass D4", 9)
    eye = "AB:A2 AB:B1 AB:B2"
    for turn in ("B:pass", "W:pass"):
        assert "A1" not in marked(at_end(from_moves(f"{eye} {turn}", 9)), "Sensibleness")
    assert "A1" in marked(at_end(from_moves("AB:A2 AB:B1 AW:B2", 9)), "Sensibleness")  # a false eye
    for moves, fault in (
        (f"{KO} D4", "move 2, D4, retakes"),
        (f"{eye} A1", "suicide"),
        ("A1 A1", "on a stone"),
    ):
        with pytest.raises(UserError, match=fault):
            from_moves(moves, 9)


@pytest.mark.parametrize(
    ("record", "moves"),
    [
        (b"(;SZ[9]HA[2]AB[cg][gc];W[ee];B[];W[tt];B[aa])", "AB:C3 AB:G7 W:E5 pass pass A9"),
        (b"(;SZ[9];B[aa](;W[bb];B[cc])(;W[dd]))", "A9 B8 C7"),
        (b"\xef\xbb\xbf junk\r\n( ;SZ[9:9]C[a \\] b ;B[ii\\]]\n;B [aa] )", "A9"),
        (b"(;SZ[9]PB[\xff\xfe\x95\\]PW[\x95\\];B[aa];W[bb])", "A9 B8"),
        (b"(;SZ[9];AB[aa:ab];AE[aa];B[ee];B[ff])", "AB:A9 AB:A8 AE:A9 B:E5 B:F4"),
        (b"(;SZ[9]AB[aa]AW[bb]PL[W])", "AB:A9 AW:B8 PL:W"),
        (b"(;SiZe[9];Black[aa])", "A9"),
    ],
)
def test_records_as_people_save_them(record, moves):
    game = Positions(9).decode(record).game
    assert to_moves(game, len(game.events)) == moves
    assert from_moves(moves, 9).events.tolist() == game.events.tolist()
    assert at_end(from_moves(moves, 9)).mover == at_end(game).mover


def test_each_odd_game_is_handed_on_with_its_fault(tmp_path):
    records = {
        "good": "(;SZ[9];B[aa];W[bb])(;SZ[9];B[cc])",
        "illegal": "(;SZ[9];B[dd];W[dd];B[ee])",
        "other": "(;SZ[13];B[aa])",
        "off": "(;SZ[9];B[aa];W[zz])",
        "chess": "(;GM[3])",
        "cut": "(;SZ[9];B[a",
        "handicap": "(;SZ[9]HA[2];W[aa])",
    }
    for name, record in records.items():
        (tmp_path / f"{name}.SGF").write_text(record)
    found, kind = games.read_games(tmp_path), Positions(9, leaves_out_other_sizes=False)
    examples = kind.cut_records(found)
    assert [example.target for example in examples] == ["A9", "B8", "C7", "D6", *"??????"]
    assert [str(example.input).removeprefix(f"{tmp_path}/") for example in examples[4:]] == [
        "chess.SGF records a game other than Go.",
        "cut.SGF is damaged, or not SGF.",
        "handicap.SGF has a handicap, and no AB to say where its stones are. Add that.",
        "illegal.SGF from an illegal move on: move 2, D6, is on a stone.",
        "off.SGF: at move 2, [zz] is off the board.",
        "other.SGF has a board of size 13, and this run plays on 9.",
    ]
    with pytest.raises(UserError, match="6 of the 8 games cannot be read"):
        Positions.infer([example.input for example in found], {})
    values = decode_all(kind, kind.find_inputs(tmp_path, Request("play")))
    assert [isinstance(value, Position) for value in values] == [0, 0, 1, 1, 0, 0, 0, 0]


def test_mixed_boards_need_a_choice(tmp_path):
    (tmp_path / "all.sgf").write_text("(;SZ[9];B[aa])" * 5 + "(;SZ[13];B[aa])" * 4)
    found = games.read_games(tmp_path)
    inputs = [example.input for example in found]
    with pytest.raises(UserError, match=r"5 of size 9, 4 of size 13.*--set board=9"):
        Positions.infer(inputs, {})
    assert [e.target for e in Positions.infer(inputs, {"board": 13}).cut_records(found)] == [
        "A13"
    ] * 4


def test_a_collection_keeps_the_games_around_its_damage(tmp_path):
    (file := tmp_path / "all.sgf").write_text("(;SZ[9];B[aa];W[bb])(;SZ[9];B[dd];W(;SZ[9];B[cc])")
    kind = Positions(9)
    *examples, lost = kind.cut_records(games.read_games(file))
    assert [example.target for example in examples] == ["A9", "B8", "C7"]
    assert str(lost.input) == f"{file}, game 2 is damaged, or not SGF."
    assert sorted(kind.split(examples, 0.1)) == [[0, 1], [2]]  # even two games stay whole
    assert kind.split(examples[:2], 0.1) == ([0], [1])
    file.write_text("(;SZ[9];B[aa];W[bb])(;SZ[9];B[cc])")
    found = {name: kind.decode(name).played for name in kind.find_inputs(file, Request("play"))}
    assert found == {f"{file}, game 1": 2, f"{file}, game 2": 1}
