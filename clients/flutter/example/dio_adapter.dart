import 'dart:typed_data';

import 'package:attestgate/attestgate.dart';
import 'package:dio/dio.dart';

/// Signs dio's requests: `dio.httpClientAdapter = AttestGateAdapter(gate)`.
///
/// It is an adapter because interceptors run before the body is encoded. A request's `extra` may hold `attested` and
/// `safeToRepeat`. An [AttestGateException] reaches the app as the `error` of a `DioException`.
class AttestGateAdapter implements HttpClientAdapter {
  /// Sends through [inner], which may pin certificates.
  AttestGateAdapter(this._gate, [HttpClientAdapter? inner]) : _inner = inner ?? HttpClientAdapter();

  final AttestGate _gate;
  final HttpClientAdapter _inner;

  @override
  Future<ResponseBody> fetch(RequestOptions options, Stream<Uint8List>? requestStream, Future<void>? cancelFuture) {
    final request = OutgoingRequest(
      options.method,
      options.uri,
      headers: {
        for (final header in options.headers.entries)
          if (header.value case final Object value)
            header.key: value is Iterable<Object?> ? value.join(', ') : '$value',
      },
      body: requestStream ?? const Stream.empty(),
    );
    return _gate.send(
      request,
      attested: options.extra['attested'] == true,
      safeToRepeat: options.extra['safeToRepeat'] as bool?,
      maxRedirects: options.followRedirects ? options.maxRedirects : 0,
      transport: (signed) async {
        final sent = options.copyWith(
          method: signed.method,
          baseUrl: '',
          path: '${signed.url}',
          queryParameters: {},
          headers: {...signed.headers, 'content-length': signed.contentLength},
          followRedirects: false,
        );
        final body = signed.contentLength == 0 ? null : signed.body.map(Uint8List.fromList);
        final response = await _inner.fetch(sent, body, cancelFuture);
        return Reply(response, response.statusCode, (name) => response.headers[name]?.first, response.stream);
      },
    );
  }

  @override
  void close({bool force = false}) => _inner.close(force: force);
}
