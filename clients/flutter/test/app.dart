// Sends the requests that Tests/Interop/clients/test_bridges.py lists, and prints what came of each.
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

Future<String> outcome(AttestGate gate, Map<String, Object?> given) async {
  final client = AttestGateClient(gate, attested: given['attested'] == true);
  final url = Uri.parse(given['url'] as String);
  final request = FileRequest(given['method'] as String, url, given['body'] as String?, given['file'] as String?);
  request.headers['Authorization'] = 'Bearer user';
  try {
    final response = await client.send(request);
    await response.stream.drain<void>();
    return '${response.statusCode}';
  } on AttestGateException catch (error) {
    return '${'${error.runtimeType}'.replaceAll('Exception', '')} ${error.code}';
  } finally {
    client.close();
  }
}

Future<void> main() async {
  final input = jsonDecode(await utf8.decodeStream(stdin)) as Map<String, Object?>;
  bridgeUrl = input['bridge'] as String;
  final gateway = Uri.parse(input['gateway'] as String);
  final gate = await startAttestGate(
    AttestGateOptions(gateway, tokenWait: const Duration(seconds: 20), maximumSignedBody: 100000),
  );
  final outcomes = [
    for (final request in input['requests'] as List<Object?>) await outcome(gate, request as Map<String, Object?>),
  ];
  print(jsonEncode({'outcomes': outcomes}));
}
