"""Redis as clouds set it up."""

from harness.processes import BINARY, free_port, run, wait_for


def test_a_cluster_node_found_by_address_may_have_the_certificate_of_the_seeds_name(stack):
    port, cert, key = free_port(), stack.path / "redis.pem", stack.path / "redis.key"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=localhost"
    run(*request.split(), "-addext", "subjectAltName=DNS:localhost", "-out", cert, "-keyout", key)
    options = {
        "port": 0, "tls-port": port, "bind": "127.0.0.1", "dir": stack.path, "appendonly": "yes",
        "tls-cert-file": cert, "tls-key-file": key, "tls-ca-cert-file": cert, "tls-auth-clients": "no", "tls-cluster": "yes",
        "cluster-enabled": "yes", "cluster-port": free_port(), "cluster-announce-ip": "127.0.0.1",
    }  # fmt: skip
    stack.start("redis-server", *[word for name, value in options.items() for word in (f"--{name}", value)], port=port)
    cli = ["redis-cli", "--tls", "--cacert", cert, "-p", port, "cluster"]
    run(*cli, "addslotsrange", 0, 16383)
    wait_for("the Cluster", lambda: "cluster_state:ok" in run(*cli, "info"))
    api = stack.sample_api()

    def checked(host, **tls):
        store = {"url": f"valkeys://{host}:{port}"} | ({"tls": tls} if tls else {})
        policy = stack.policy(api, free_port(), store=store, session={"keys": ["session.pem"]})
        return run(BINARY, "check", "--connect", "--policy", policy, check=False)

    assert "ok       store" in checked("localhost", ca=str(cert))
    assert "set store.tls.server_name" in checked("127.0.0.1", ca=str(cert))
    assert "set store.tls.ca" in checked("localhost")


def test_a_password_means_the_same_in_a_url(stack, monkeypatch):
    redis, api = stack.redis("--requirepass", "p%41/s@s"), stack.sample_api()
    for secret in ["p%41/s@s\r\n", "p%2541%2Fs%40s"]:
        monkeypatch.setenv("SECRET", secret)
        store = f"valkey://:${{SECRET}}@127.0.0.1:{redis.port}"
        policy = stack.policy(api, free_port(), store=store, session={"keys": ["session.pem"]})
        assert "ok       store" in run(BINARY, "check", "--connect", "--policy", policy)
