// Takes the steps that Tests/Interop/clients/test_bridges.py lists, and prints what came of each.
import 'dart:convert';
import 'dart:io';

import 'package:attestgate/attestgate.dart';
import 'package:flutter/services.dart';
import 'package:http/http.dart' as http;

class FileRequest extends http.BaseRequest {
  FileRequest(super.method, super.url, this.kind, this.path);

  final String? kind;
  final String? path;

  @override
  http.ByteStream finalize() {
    if (path == null) return super.finalize();
    final file = File(path!);
    if (kind != 'form')
      return http.ByteStream(kind == 'stream' ? file.openRead() : Stream.value(file.readAsBytesSync()));
    // As in package:http, the boundary is chosen only now.
    final boundary = 'boundary${DateTime.now().microsecondsSinceEpoch}';
    headers['content-type'] = 'multipart/form-data; boundary=$boundary';
    List<int> part(String names) => utf8.encode('\r\n--$boundary\r\ncontent-disposition: form-data; $names\r\n\r\n');
    return http.ByteStream(
      Stream.fromIterable([
        part('name="note"'),
        utf8.encode('zażółć'),
        part('name="first"; filename="a.bin"'),
        file.readAsBytesSync(),
        part('name="second"; filename="b%22.bin"'),
        file.readAsBytesSync(),
        utf8.encode('\r\n--$boundary--\r\n'),
      ]),
    );
  }
}

final List<String> events = [];
final List<String> states = [];

String describe(AttestGateState state) => '${state.name.name} ${state.tier ?? state.error?.code ?? ''}'.trim();

/// What the step saw, once that includes [until].
Future<List<String>> heard(List<String> list, Object? until) async {
  for (var tries = 0; tries < 2000 && !list.contains(until); tries++) {
    await Future<void>.delayed(const Duration(milliseconds: 5));
  }
  return [...list];
}

Future<String> send(AttestGate gate, http.BaseRequest request, {required bool attested}) async {
  final client = AttestGateClient(gate, attested: attested);
  try {
    final response = await client.send(request..headers['Authorization'] = 'Bearer user');
    await response.stream.drain<void>();
    return '${response.statusCode}';
  } finally {
    client.close();
  }
}

Future<Object?> take(AttestGate gate, Map<String, Object?> step) async {
  late final url = Uri.parse(step['url'] as String);
  late final method = step['method'] as String;
  final file = step['file'] as String?;
  late final body = file == null ? null : File(file).readAsBytesSync();
  final attested = step['attested'] == true;
  switch (step['do']) {
    case 'fetch':
      return send(gate, FileRequest(method, url, step['body'] as String?, file), attested: attested);
    case 'headers':
      final reusable = step['reusable'] == true;
      return gate.headers(
        url,
        method: method,
        authorization: 'Bearer user',
        body: body ?? [],
        attested: attested,
        reusable: reusable,
      );
    case 'grant':
      final lifetime = Duration(seconds: step['lifetime'] as int? ?? 60);
      return gate.grant(
        url,
        method: method,
        body: body,
        file: step['path'] as String?,
        lifetime: lifetime,
        uses: step['uses'] as int? ?? 1,
      );
    case 'install_id':
      return gate.installId();
    case 'state':
      return describe(await gate.state());
    case 'states':
      return heard(states, step['until']);
    case 'events':
      return heard(events, step['until']);
    case 'listen':
      gate.states.map(describe).listen(states.add);
    case 'user':
      await gate.setUser(step['user'] as String?);
    case 'reset':
      await gate.reset();
  }
  return null;
}

Future<void> main() async {
  final input = jsonDecode(await utf8.decodeStream(stdin)) as Map<String, Object?>;
  bridgeUrl = input['bridge'] as String;
  final gate = await startAttestGate(
    AttestGateOptions(
      Uri.parse(input['gateway'] as String),
      tokenWait: const Duration(seconds: 20),
      maximumSignedBody: 100000,
      onEvent: (event) => events.add('${event.kind} ${event.detail ?? ''}'.trim()),
    ),
  );
  final outcomes = <Object?>[];
  for (final step in input['steps'] as List<Object?>) {
    try {
      outcomes.add(await take(gate, step as Map<String, Object?>));
    } on AttestGateException catch (error) {
      outcomes.add('${'${error.runtimeType}'.replaceAll('Exception', '')} ${error.code}');
    }
  }
  // The calls that wait for events never end.
  await Future.wait(finishing);
  print(jsonEncode(outcomes));
  await stdout.flush();
  exit(0);
}
