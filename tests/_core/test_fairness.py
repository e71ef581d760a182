"""The rule by which clients share a limit."""

from framewire._core.fairness import Shares, Turns


def fill(shares, client, limit):
    while shares.admits(client, 1, limit):
        shares.add(client, 1)
    return shares.held[client]


def test_a_lone_client_has_the_whole_limit_and_each_later_one_a_quarter_of_the_last():
    shares = Shares()
    assert [fill(shares, client, 256) for client in "abcd"] == [256, 64, 16, 4]
    for client in range(1000):
        fill(shares, str(client), 256)
    assert shares.total <= 256 * 4 / 3 + 1


def test_clients_that_keep_asking_end_up_level():
    shares = Shares()
    for _ in range(200):
        for client in "ab":
            shares.add(client, -min(shares.held[client], 4))
        for client in "ba":
            fill(shares, client, 256)
    assert min(shares.held.values()) > 100


def test_one_that_is_far_past_the_limit_leaves_the_others_their_part():
    assert fill(Shares({"a": 10_000}), "b", 100) == 25


def test_the_client_that_was_served_longest_ago_is_next():
    turns = Turns()
    for client in "abca":
        turns.serve(client)
    assert sorted("abcd", key=turns.last) == list("dbca")
