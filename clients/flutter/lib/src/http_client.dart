import 'package:http/http.dart' as http;

import 'gate.dart';
import 'messages.dart';

/// A `package:http` client that signs its requests.
class AttestGateClient extends http.BaseClient {
  /// Sends through [inner], which may pin certificates, and closes it in the end.
  ///
  /// With [attested], each request brings fresh evidence from the start. [safeToRepeat] says of a request whether the
  /// API may get it twice; by default that holds for idempotent methods.
  AttestGateClient(this._gate, {http.Client? inner, this.attested = false, this.safeToRepeat})
    : _inner = inner ?? http.Client();

  final AttestGate _gate;
  final http.Client _inner;

  /// Whether each request brings fresh evidence without being asked for it.
  final bool attested;

  /// Whether the API may get a request twice.
  final bool Function(http.BaseRequest request)? safeToRepeat;

  @override
  Future<http.StreamedResponse> send(http.BaseRequest request) {
    // A form gets its boundary here, so the headers are read afterwards.
    final body = request.finalize();
    return _gate.send(
      OutgoingRequest(
        request.method,
        request.url,
        headers: request.headers,
        body: body,
        contentLength: request.contentLength,
      ),
      attested: attested,
      safeToRepeat: safeToRepeat?.call(request),
      maxRedirects: request.followRedirects ? request.maxRedirects : 0,
      transport: (signed) async {
        final response = await _inner.send(_SignedRequest(signed, request));
        return Reply(response, response.statusCode, (name) => response.headers[name], response.stream);
      },
    );
  }

  @override
  void close() => _inner.close();
}

class _SignedRequest extends http.BaseRequest with http.Abortable {
  _SignedRequest(OutgoingRequest signed, http.BaseRequest original)
    : _body = signed.body,
      abortTrigger = original is http.Abortable ? original.abortTrigger : null,
      super(signed.method, signed.url) {
    headers.addAll(signed.headers);
    contentLength = signed.contentLength;
    persistentConnection = original.persistentConnection;
    followRedirects = false;
  }

  final Stream<List<int>> _body;

  @override
  final Future<void>? abortTrigger;

  @override
  http.ByteStream finalize() {
    super.finalize();
    return http.ByteStream(_body);
  }
}
