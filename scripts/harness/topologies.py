"""Redis alone, behind Sentinel and as a Cluster, each with the faults that it can suffer."""

import random
import shutil
import signal
import socket
import time
from collections.abc import Callable

from .processes import Process, Workspace, free_port, run, wait_for

PERSISTENT = ["--appendonly", "yes", "--appendfsync", "everysec", "--repl-diskless-sync-delay", "0"]


def cli(node: Process, *words: object) -> str:
    return run("redis-cli", "-p", node.port, *words, check=False, timeout=20)


def info(node: Process) -> dict[str, str]:
    pairs = (line.partition(":") for line in cli(node, "info", "replication").splitlines())
    return {name: value for name, _, value in pairs}


def restart(process: Process, pause: float) -> None:
    process.kill()
    time.sleep(pause)
    process.start()


def freeze(process: Process, pause: float) -> None:
    process.signal(signal.SIGSTOP)
    time.sleep(pause)
    process.signal(signal.SIGCONT)


def lose_answers(node: Process) -> None:
    """Redis runs the commands that have gathered, and drops their connections before it answers."""
    # Sentinel would take the loss of its own connection for a dead primary.
    clients = [
        line.split()[0] for line in cli(node, "client", "list", "type", "normal").splitlines() if "name= " in line
    ]
    with socket.create_connection(("127.0.0.1", node.port or 0), 20) as own:
        own.sendall(b"PING\r\n")
        own.recv(100)
        node.signal(signal.SIGSTOP)
        time.sleep(0.06)
        own.sendall("".join(f"CLIENT KILL ID {client.removeprefix('id=')}\r\n" for client in clients).encode())
        node.signal(signal.SIGCONT)
        own.recv(100)


def lose_proofs(node: Process) -> None:
    """What a flush does to the spent proofs and the epoch's marker."""
    script = """for _, pattern in ipairs(ARGV) do
        for _, key in ipairs(redis.call('KEYS', pattern)) do redis.call('DEL', key) end
    end"""
    cli(node, "eval", script, 0, "attestgate:p:*", "attestgate:witness:*")


class Single:
    """One Redis with an append-only file."""

    def __init__(self, workspace: Workspace, chance: random.Random) -> None:
        self.workspace, self.chance = workspace, chance
        self.nodes = [workspace.redis(*PERSISTENT)]
        self.store: object = f"redis://127.0.0.1:{self.nodes[0].port}"

    def faults(self) -> dict[str, tuple[Callable[[], None], bool]]:
        """Each fault, and whether the manual allows it to lose the latest acknowledged writes."""
        return {
            "redis killed": (lambda: restart(self.nodes[0], self.chance.uniform(0, 0.5)), False),
            "redis frozen": (lambda: freeze(self.nodes[0], self.chance.uniform(0.2, 2.5)), False),
            "redis loses its last writes": (self.cut_power, True),
        }

    def primaries(self) -> list[Process]:
        return [node for node in self.nodes if info(node).get("role") == "master"]

    def brief_faults(self) -> dict[str, Callable[[], None]]:
        """Those that are over within a moment, and set off no failover."""
        primaries = self.primaries()
        return {
            "answers lost": lambda: lose_answers(self.chance.choice(primaries)),
            "spent proofs lost": lambda: lose_proofs(self.chance.choice(primaries)),
            "redis stalled briefly": lambda: freeze(self.chance.choice(primaries), self.chance.uniform(0.02, 0.2)),
        }

    def cut_power(self) -> None:
        """What a power cut does to a file that is synced once a second."""
        node = self.nodes[0]
        data, copy = self.workspace.path / str(node.port), self.workspace.path / "synced"
        node.signal(signal.SIGSTOP)
        shutil.copytree(data, copy)
        node.signal(signal.SIGCONT)
        time.sleep(0.5)
        node.kill()
        shutil.rmtree(data)
        copy.rename(data)
        node.start()

    def is_whole(self) -> bool:
        return "PONG" in cli(self.nodes[0], "ping")


class Replicated(Single):
    """What Sentinel and Cluster have in common: primaries that each have a replica."""

    def pair(self) -> tuple[Process, Process]:
        # A failover that an earlier fault set off may still be under way.
        wait_for("a replica", self.is_whole, seconds=90, pause=0.1)
        replica = self.chance.choice([node for node in self.nodes if info(node).get("role") == "slave"])
        return next(node for node in self.nodes if str(node.port) == info(replica)["master_port"]), replica

    def faults(self) -> dict[str, tuple[Callable[[], None], bool]]:
        return {
            "primary killed": (lambda: restart(self.pair()[0], self.chance.uniform(0, 2)), True),
            "primary frozen": (lambda: freeze(self.pair()[0], self.chance.uniform(0.2, 2.5)), True),
            "replica killed": (lambda: restart(self.pair()[1], self.chance.uniform(0, 0.5)), False),
            "failover to a replica that is behind": (self.fail_over_behind, True),
            "planned failover": (self.fail_over_as_planned, True),
        }

    def fail_over_as_planned(self) -> None:
        replica = self.pair()[1]
        wait_for("the failover to begin", lambda: "OK" in self.promote(replica), pause=0.2)
        wait_for("the promotion", lambda: info(replica).get("role") == "master", pause=0.1)

    def promote(self, replica: Process) -> str:
        raise NotImplementedError

    def fail_over_behind(self) -> None:
        primary, replica = self.pair()
        replica.signal(signal.SIGSTOP)
        cli(primary, "client", "kill", "type", "replica")
        time.sleep(0.3)
        primary.kill()
        replica.signal(signal.SIGCONT)
        try:
            wait_for("a failover", lambda: info(replica).get("role") == "master", seconds=10, pause=0.1)
        except TimeoutError:
            print("  no failover came, so the old primary returns as it was")
        primary.start()

    def is_whole(self) -> bool:
        states = [info(node) for node in self.nodes]
        return sum(state.get("master_link_status") == "up" for state in states) * 2 == len(states)


class Sentinel(Replicated):
    def __init__(self, workspace: Workspace, chance: random.Random) -> None:
        self.workspace, self.chance = workspace, chance
        self.nodes = [workspace.redis(*PERSISTENT)]
        self.nodes.append(workspace.redis(*PERSISTENT, "--replicaof", "127.0.0.1", self.nodes[0].port))
        self.sentinels = [self.start_sentinel(free_port()) for _ in range(3)]
        self.store = {"url": [f"redis://127.0.0.1:{node.port}" for node in self.sentinels], "sentinel": "main"}
        wait_for("the Sentinels to meet", lambda: all("sentinels=3" in cli(node, "info") for node in self.sentinels))

    def start_sentinel(self, port: int) -> Process:
        lines = [
            f"port {port}\nbind 127.0.0.1\nsentinel monitor main 127.0.0.1 {self.nodes[0].port} 2",
            "sentinel down-after-milliseconds main 700\nsentinel failover-timeout main 1500\n",
        ]
        process = self.workspace.start(
            "redis-sentinel", self.workspace.write(f"{port}.conf", "\n".join(lines)), port=port
        )
        self.hurry(process)
        return process

    @staticmethod
    def hurry(sentinel: Process) -> None:
        """Shortens Sentinel's own waits, so that faults can follow each other closely."""
        cli(sentinel, "sentinel", "debug", "info-period", 200, "publish-period", 200, "tilt-period", 1000)

    def faults(self) -> dict[str, tuple[Callable[[], None], bool]]:
        return super().faults() | {"sentinel killed": (self.restart_sentinel, False)}

    def promote(self, replica: Process) -> str:
        # Gateways follow the first Sentinel, which hears of it late.
        return cli(self.sentinels[-1], "sentinel", "failover", "main")

    def restart_sentinel(self) -> None:
        sentinel = self.chance.choice(self.sentinels)
        restart(sentinel, 0.3)
        self.hurry(sentinel)

    def is_whole(self) -> bool:
        if any("failover_in_progress" in cli(node, "sentinel", "master", "main") for node in self.sentinels):
            return False
        named = {cli(node, "sentinel", "get-master-addr-by-name", "main").split()[-1] for node in self.sentinels}
        primaries = {str(node.port) for node in self.nodes if info(node).get("role") == "master"}
        return super().is_whole() and named == primaries


class Cluster(Replicated):
    def __init__(self, workspace: Workspace, chance: random.Random) -> None:
        self.workspace, self.chance = workspace, chance
        options = [
            "--cluster-enabled",
            "yes",
            "--cluster-node-timeout",
            1000,
            "--cluster-allow-replica-migration",
            "no",
        ]
        self.nodes = [workspace.redis(*PERSISTENT, *options, "--cluster-port", free_port()) for _ in range(6)]
        addresses = [f"127.0.0.1:{node.port}" for node in self.nodes]
        run("redis-cli", "--cluster", "create", *addresses, "--cluster-replicas", 1, "--cluster-yes")
        self.store = {"url": [f"redis://{address}" for address in addresses[:3]]}

    def faults(self) -> dict[str, tuple[Callable[[], None], bool]]:
        return super().faults() | {"resharded": (self.reshard, False)}

    def promote(self, replica: Process) -> str:
        # Only the plain form stops the old primary first.
        return cli(replica, "cluster", "failover", *self.chance.choice([[], ["takeover"]]))

    def reshard(self) -> None:
        primaries = self.primaries()
        source, target = (cli(node, "cluster", "myid").strip() for node in self.chance.sample(primaries, 2))
        moves = ["--cluster-from", source, "--cluster-to", target, "--cluster-slots", 200, "--cluster-yes"]
        run("redis-cli", "--cluster", "reshard", f"127.0.0.1:{primaries[0].port}", *moves)

    def is_whole(self) -> bool:
        if not super().is_whole() or any("cluster_state:ok" not in cli(node, "cluster", "info") for node in self.nodes):
            return False
        # Nodes may disagree for good on which replicas are worth listing, so only the owners are compared.
        views = [[line.split() for line in cli(node, "cluster", "nodes").splitlines()] for node in self.nodes]
        return len({frozenset((row[0], *row[8:]) for row in view if row[8:]) for view in views}) == 1


TOPOLOGIES: dict[str, type[Single]] = {"single": Single, "sentinel": Sentinel, "cluster": Cluster}
