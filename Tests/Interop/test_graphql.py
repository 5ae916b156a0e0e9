"""GraphQL rules against graphql-core: whenever a server built on it would run a guarded field, the rule applied."""

import collections
import contextlib
import email.parser
import gzip
import hashlib
import json
import random
from urllib.parse import parse_qsl, urlencode, urlsplit

import graphql

from harness.phone import Request
from harness.processes import free_port

SCHEMA = graphql.build_schema("""
    type Item { name: String, transfer: String, secret: String }
    type Query { search(text: String): Item, news(text: String): Item, secret(text: String): Item }
    type Mutation { like(text: String): Item, follow(text: String): Item, transfer(text: String): Item }
""")
GUARDED = {"query": "secret", "mutation": "transfer"}
OPEN = {"query": ["search", "news"], "mutation": ["like", "follow"]}
# Each looks like a guarded field, or like the end of a selection, and is neither.
TEXTS = ['"transfer"', r'"\") { name } transfer #"', r'"\\"', '"""\n") } secret {"\n"""', '"é+&;%"', "$text"]
GAPS = [" ", " ", "\n", ",", "\t", "\r\n", "\r", "\ufeff ", " # } transfer {\n", ' #"\r\n']
JSON = {"Content-Type": "application/json"}
FORM = {"Content-Type": "application/x-www-form-urlencoded"}


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.persisted = {sha256(text): text for text in (self.document() for _ in range(40))}

    def selections(self, kind, fragments, depth=0):
        pick, words = self.random.choice, ["{"]
        for _ in range(self.random.randint(1, 2)):
            shape = pick(["field", "field", "inline", "spread"]) if depth < 3 else "field"
            directive = pick(["", "", "@skip(if: $no)", "@include(if: true)"])
            if shape == "field":
                if self.random.random() < 0.15:
                    name, alias = GUARDED[kind], "safe:" if self.swaps_names else ""
                else:
                    name, alias = pick(OPEN[kind]), pick(["", "on:", f"{GUARDED[kind]}:" if self.swaps_names else ""])
                arguments = pick(["", f"(text: {pick(TEXTS)})"])
                words += [alias, name, arguments, directive, "{", pick(["name", "transfer", "secret"]), "}"]
            elif shape == "inline":
                condition = pick(["", f"on {kind.title()}"])
                words += ["...", condition, directive, *self.selections(kind, fragments, depth + 1)]
            else:
                inner = self.selections(kind, fragments, depth + 1)
                fragments.append(["fragment", f"F{len(fragments)}", "on", kind.title(), *inner])
                words += ["...", fragments[-1][1], directive]
        return [*words, "}"]

    def document(self):
        # A guarded field goes by a harmless name, and harmless fields go by its name.
        self.swaps_names = self.random.random() < 0.5
        fragments, operations = [], []
        for name in self.random.sample(["Safe", "IntrospectionQuery", "transfer"], self.random.choice([1, 1, 2])):
            kind = self.random.choice(list(GUARDED))
            operations.append([kind, name, "($text: String, $no: Boolean = false)", *self.selections(kind, fragments)])
        definitions = operations + fragments
        self.random.shuffle(definitions)
        return "".join(word + self.random.choice(GAPS) for words in definitions for word in words if word)

    def damaged(self, text):
        place = self.random.randrange(len(text))
        extra = self.random.choice(['"', '"""', "\\", "#", "#\r", "\n", "{", "}", " transfer ", "\u2028", ""])
        return text[:place] + extra + text[place + self.random.randrange(3) :]

    def parameters(self, hostile):
        text, known = self.document(), self.random.choice(list(self.persisted))
        if hostile and self.random.random() < 0.5:
            text = self.damaged(text)
        choices = [
            {"query": text},
            {"query": text, "operationName": "Safe", "variables": {"text": "transfer"}},
            {"query": text, "extensions": {"persistedQuery": {"version": 1, "sha256Hash": sha256(text)}}},
            {"extensions": {"persistedQuery": {"version": 1, "sha256Hash": known}}},
            {self.random.choice(["id", "doc_id", "documentId"]): known},
        ]
        if hostile:
            choices += [{"query": text, "id": known}, {"query": text, "Query": self.document()}]
        return self.random.choice(choices)

    def request(self, hostile):
        """The name of a form, and a request in that form. An honest one is as real clients send it."""
        one, other = self.parameters(hostile), self.parameters(hostile)
        forms = {
            "get": lambda: Request("GET", "/graphql?" + as_form(one)),
            "json": lambda: post(JSON, json.dumps(one, ensure_ascii=self.random.random() < 0.5)),
            "batch": lambda: post(JSON, json.dumps([one, other])),
            "form": lambda: post(FORM, as_form(one)),
            "bare": lambda: post({"Content-Type": "application/graphql; charset=utf-8"}, self.document()),
            "upload": lambda: upload(one, "variables.file", self.document()),
        }
        if hostile:
            forms |= {
                "url and body": lambda: post(JSON, json.dumps(one), "?" + as_form(other)),
                "get with a body": lambda: Request(
                    "GET", "/graphql?" + as_form(one), dict(JSON), json.dumps(other).encode()
                ),
                "repeated": lambda: post(FORM, as_form(one) + self.random.choice("&;") + as_form(other)),
                "repeated in json": lambda: post(JSON, json.dumps(one)[:-1] + "," + json.dumps(other)[1:]),
                "file as document": lambda: upload(one, "query", self.document()),
                "gzip": lambda: post(JSON | {"Content-Encoding": "gzip"}, gzip.compress(json.dumps(one).encode())),
                "utf-16": lambda: post(JSON, json.dumps(one).encode("utf-16")),
                "json as a form": lambda: post(FORM, json.dumps(one | {"x": f"&{as_form(other)}&"})),
            }
        name = self.random.choice(list(forms))
        return name, forms[name]()


def as_form(parameters):
    return urlencode(
        {name: value if isinstance(value, str) else json.dumps(value) for name, value in parameters.items()}
    )


def post(headers, body, query=""):
    return Request("POST", "/graphql" + query, dict(headers), body.encode() if isinstance(body, str) else body)


def upload(operations, path, file):
    parts = {"operations": json.dumps(operations), "map": json.dumps({"0": [path]}), "0": file}
    body = "".join(
        f'--cut\r\nContent-Disposition: form-data; name="{n}"\r\n\r\n{text}\r\n' for n, text in parts.items()
    )
    return post({"Content-Type": "multipart/form-data; boundary=cut"}, body + "--cut--\r\n")


def parameters_in(request):
    """Every name and value that a lenient server could take from the bytes sent."""
    kind = request.headers.get("Content-Type", "")
    body = gzip.decompress(request.body) if "Content-Encoding" in request.headers else request.body
    found = parse_qsl(urlsplit(request.target).query)
    texts = [body]
    if "graphql" in kind:
        found.append(("query", body.decode()))
    elif "urlencoded" in kind:
        found += parse_qsl(body.decode().replace(";", "&"))
    elif "multipart" in kind:
        message = email.parser.BytesParser().parsebytes(f"Content-Type: {kind}\r\n\r\n".encode() + body)
        operations, paths, file = (part.get_payload(decode=True) for part in message.get_payload())
        found.append((json.loads(paths)["0"][0], file.decode()))
        texts = [operations]
    for text in texts + [value for name, value in found if name == "extensions"]:
        with contextlib.suppress(ValueError):
            json.loads(text, object_pairs_hook=found.extend)
    return found


def runs_a_guarded_field(request, persisted):
    """Executes each operation of each document, without the validation that a server may have turned off."""
    ran = set()
    root = {name: lambda info, **_: ran.add(info.field_name) for name in GUARDED.values()}
    for name, value in parameters_in(request):
        if not isinstance(value, str):
            continue
        with contextlib.suppress(graphql.GraphQLSyntaxError):
            document = graphql.parse(value if name.lower() == "query" else persisted.get(value, ""))
            for definition in document.definitions:
                if isinstance(definition, graphql.OperationDefinitionNode):
                    graphql.execute_sync(
                        SCHEMA, document, root, operation_name=definition.name and definition.name.value
                    )
    return bool(ran)


def start(stack, rules, persisted=None):
    settings = {"rules": rules}
    if persisted:
        operations = [{"id": name, "body": text} for name, text in persisted.items()]
        manifest = {"format": "apollo-persisted-query-manifest", "version": 1, "operations": operations}
        settings["persisted"] = str(stack.write("operations.json", json.dumps(manifest)))
    route = {"path": "/graphql", "proof": "token", "tier": "debug", "graphql": settings}
    gateway = stack.gateway(stack.sample_api(), routes=[route])
    token = stack.phone(gateway.port).token

    def send(request):
        request.headers["X-Attest-Token"] = token
        return request.send(gateway.port)

    return send


def test_a_rule_applies_whenever_graphql_core_would_run_its_field(stack):
    generator = Generator(14)
    send = start(stack, [{"fields": ["mutation.transfer", "query.secret"], "tier": "strong"}], generator.persisted)
    guarded, passed = collections.Counter(), collections.Counter()
    for number in range(1200):
        hostile = number % 2 == 1
        form, request = generator.request(hostile)
        reply = send(request)
        assert reply.outcome in ("200", "tier_insufficient"), (number, request)
        if runs_a_guarded_field(request, generator.persisted):
            assert reply.outcome == "tier_insufficient", (number, request)
            guarded[form] += 1
        elif not hostile:
            assert reply.outcome == "200", (number, request)
            assert reply.json["body_sha256"] == hashlib.sha256(request.body).hexdigest()
            passed[form] += 1
    assert len(guarded) == 14 and min(guarded.values()) >= 5, guarded
    assert len(passed) == 6 and min(passed.values()) >= 20, passed


def test_aliases_and_batch_entries_each_spend_a_rules_rate_limit(stack):
    send = start(stack, [{"fields": ["mutation.*"], "rate_limit": "5/h"}])
    like = {"query": "mutation { like { name } }"}
    assert send(post(JSON, json.dumps({"query": "mutation { a: like { name } b: follow { name } }"}))).outcome == "200"
    assert send(post(JSON, json.dumps([like] * 3))).outcome == "200"
    assert send(post(JSON, json.dumps(like))).outcome == "rate_limited"
    assert send(post(JSON, json.dumps({"query": "{ news { name } }"}))).outcome == "200"


def test_a_websocket_and_an_unknown_id_get_all_the_rules(stack):
    send = start(stack, [{"fields": ["mutation.transfer"], "tier": "strong"}])
    target = "/graphql?" + as_form({"query": "{ news { name } }"})
    upgrade = {
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
    }
    assert send(Request("GET", target)).outcome == "200"
    assert send(Request("GET", target, upgrade)).outcome == "tier_insufficient"
    assert send(Request("GET", "/graphql?documentId=unknown")).outcome == "tier_insufficient"


def test_forward_auth_reads_only_a_body_that_it_is_sent(stack):
    with_body, without = free_port(), free_port()
    listeners = [
        {"listen": f"127.0.0.1:{port}", "dialect": "traefik", "body": port == with_body}
        for port in [with_body, without]
    ]
    route = {"path": "/graphql", "proof": "none", "graphql": {"rules": [{"fields": ["mutation.*"], "proof": "token"}]}}
    stack.gateway(stack.sample_api(), routes=[route], forward_auth=listeners)

    def ask(port, method, document=None, **extra):
        target = "/graphql?" + as_form({"query": "{ news { name } }"})
        original = {"X-Forwarded-Method": method, "X-Forwarded-Uri": target, "X-Forwarded-Host": "api.example.com"}
        body = json.dumps({"query": document}).encode() if document else b""
        return Request("GET", "/", JSON | original | extra, body).send(port).outcome

    assert [ask(with_body, "POST", "{ search { name } }"), ask(without, "GET")] == ["200", "200"]
    assert ask(with_body, "POST", "mutation { like { name } }") == "credentials_missing"
    assert ask(without, "POST") == "credentials_missing"
    assert ask(without, "GET", **{"Sec-WebSocket-Version": "13"}) == "credentials_missing"
