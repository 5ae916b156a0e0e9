"""Other people's RPC and GraphQL clients read a refusal as a refusal. test_clients.py has gRPC's own."""

import io
import json

import pytest
import requests
from connectrpc.client import ConnectClientSync
from connectrpc.code import Code
from connectrpc.errors import ConnectError
from connectrpc.method import IdempotencyLevel, MethodInfo, StreamType
from connectrpc.protocol import ProtocolType
from gql import Client, FileVar, GraphQLRequest
from gql.transport.exceptions import TransportServerError
from gql.transport.requests import RequestsHTTPTransport
from protobuf.wkt import Empty
from pyqwest import HTTPVersion, SyncClient, SyncHTTPTransport
from test_differential import read_message

ORIGIN = "https://shop.test"


def test_connects_client_reads_a_refusal_in_each_protocol(stack):
    gateway = stack.gateway(9)
    over_http2 = SyncClient(SyncHTTPTransport(http_version=HTTPVersion.HTTP2))

    def method(kind):
        level = IdempotencyLevel.NO_SIDE_EFFECTS
        return MethodInfo(
            name="One", service_name="dpop", input=Empty, output=Empty, idempotency_level=level, stream_type=kind
        )

    for protocol in ProtocolType:
        client = ConnectClientSync(
            gateway.url, protocol=protocol, http_client=over_http2 if protocol == ProtocolType.GRPC else None
        )
        for kind in ["post", "stream"] + ["get"] * (protocol == ProtocolType.CONNECT):
            with pytest.raises(ConnectError) as error:
                if kind == "stream":
                    list(client.execute_server_stream(request=Empty(), method=method(StreamType.SERVER_STREAM)))
                else:
                    client.execute_unary(request=Empty(), method=method(StreamType.UNARY), use_get=kind == "get")
            assert (error.value.code, error.value.message) == (Code.PERMISSION_DENIED, "credentials_missing"), (
                protocol,
                kind,
            )


def test_a_page_may_read_a_grpc_web_refusal(stack):
    gateway = stack.gateway(9, routes=[{"path": "/**", "tier": "debug", "cors": {"origins": [ORIGIN]}}])
    for kind in ["grpc-web", "grpc-web+proto", "grpc-web+json", "grpc-web-text", "grpc-web-text+proto"]:
        sent = {"Content-Type": f"application/{kind}", "Origin": ORIGIN}
        reply = requests.post(gateway.url + "/shop.Cart/Add", bytes(5), headers=sent, timeout=10)
        assert (reply.status_code, reply.headers["Content-Type"], reply.content) == (200, sent["Content-Type"], b"")
        assert (reply.headers["grpc-status"], reply.headers["grpc-message"]) == ("7", "credentials_missing")
        assert {"grpc-status", "grpc-message"} <= set(reply.headers["Access-Control-Expose-Headers"].split(", "))


def test_gql_is_read_and_reads_a_refusal(stack, raw_server):
    def api(stream):
        read_message(stream)
        body = json.dumps({"data": {"attach": True}}).encode()
        stream.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
        stream.flush()

    rules = [{"fields": ["mutation.transfer"], "proof": "dpop", "tier": "debug"}]
    gateway = stack.gateway(
        raw_server(api), routes=[{"path": "/graphql", "proof": "none", "graphql": {"rules": rules}}]
    )
    transport = RequestsHTTPTransport(gateway.url + "/graphql", timeout=10)
    with Client(transport=transport) as session:
        for name, size in [('Scan; "page" 1 é.pdf', 10), ("photo.jpg", 3 << 20)]:
            file = FileVar(io.BytesIO(bytes(size)), filename=name)
            upload = GraphQLRequest("mutation($f: Upload) { attach(f: $f) }", variable_values={"f": file})
            assert session.execute(upload, upload_files=True) == {"attach": True}
        transfer = GraphQLRequest("mutation { transfer }")
        for send in (lambda: session.execute(transfer), lambda: session.execute_batch([transfer])):
            with pytest.raises(TransportServerError) as error:
                send()
            assert (error.value.code, transport.response_headers["X-Attest-Error"]) == (403, "credentials_missing")
