import 'dart:convert';
import 'dart:math';

import 'errors.dart';
import 'messages.dart';
import 'options.dart';

/// One call to the native library.
typedef Bridge = Future<Map<String, String>> Function(String method, Map<String, String> fields);

/// Signs requests with the native library's help. Keys, enrolment and recovery are that library's.
class AttestGate {
  AttestGate._(this._options, this._bridge, this._sha256);

  static const Set<String> _idempotent = {'GET', 'HEAD', 'PUT', 'DELETE', 'OPTIONS'};
  static const List<String> _refusalHeaders = [
    'x-attest-error',
    'x-attest-action',
    'x-attest-remedy',
    'x-request-id',
    'retry-after',
  ];

  final AttestGateOptions _options;
  final Bridge _bridge;
  final List<int> Function(List<int> bytes) _sha256;

  /// The bridge outlives a restarted isolate, so ids must not repeat.
  final int _idPrefix = Random().nextInt(1 << 32);
  int _requests = 0;

  /// For tests, which bring their own [bridge]. Apps call `startAttestGate`.
  static Future<AttestGate> start(
    AttestGateOptions options, {
    required Bridge bridge,
    required List<int> Function(List<int> bytes) sha256,
  }) async {
    final gate = AttestGate._(options, bridge, sha256);
    await gate._call('start', {
      'gateway': options.gateway,
      'cloudProjectNumber': options.cloudProjectNumber,
      'accessGroup': options.accessGroup,
      'otherOrigins': options.otherOrigins.join('\n'),
      'user': options.user,
      'enabled': options.enabled,
      'requiresToken': options.requiresToken,
      'tokenWaitMillis': options.tokenWait?.inMilliseconds,
      'timeoutMillis': options.timeout?.inMilliseconds,
      'pathsThatNeverWait': options.pathsThatNeverWait.join('\n'),
      'retryBudget': options.retryBudget,
      'returnsUpstreamErrors': options.returnsUpstreamErrors,
      'debugCredential': options.debugCredential,
    });
    return gate;
  }

  /// Switches to this user's own key. For sign-out pass null: the key is kept for the user's return.
  Future<void> setUser(String? user) => _call('setUser', {'user': user});

  /// Forgets the present user's key. The next request enrols a new one.
  Future<void> reset() => _call('reset');

  /// While off, the device is not asked for anything, and requests go with `X-Attest-Unavailable: disabled`.
  Future<void> setEnabled(bool enabled) => _call('setEnabled', {'enabled': enabled});

  /// Ends the back-off after a failure, as for a "Try again" button.
  Future<void> retryNow() => _call('retryNow');

  /// Shows the Play dialog that an exception's `remedy` names. If it gives true, send the request again.
  Future<bool> showRemedy(String remedy) async => (await _call('showRemedy', {'remedy': remedy}))['repaired'] == 'true';

  /// Signs [request], sends it through [transport], and obeys refusals. Each redirect is signed afresh; one beyond
  /// [maxRedirects], or one that needs a streamed body again, is given to the app.
  ///
  /// [attested] brings fresh evidence from the start. [safeToRepeat] is by default true for idempotent methods.
  Future<Response> send<Response>(
    OutgoingRequest request, {
    required Transport<Response> transport,
    bool attested = false,
    bool? safeToRepeat,
    int maxRedirects = 5,
  }) async {
    final original = await HeldBody.read(request, _options.maximumSignedBody);
    var body = original;
    var isCovered = true;
    try {
      for (var hops = 0; ; hops++) {
        // After a redirect to another origin nothing is signed, since that server chooses the URL.
        isCovered &= [_options.gateway, ..._options.otherOrigins].any((url) => url.origin == request.url.origin);
        final reply =
            await (isCovered
                ? _sendSigned(request, body, transport, attested, safeToRepeat)
                : transport(_sending(request, body, {})));
        final next = hops < maxRedirects ? _redirected(request, reply) : null;
        final keepsBody = next?.method == request.method;
        if (next == null || keepsBody && !body.isWhole) return reply.response;
        await reply.body.listen(null).cancel();
        request = next;
        if (!keepsBody) body = HeldBody.empty();
      }
    } catch (_) {
      await original.close();
      rethrow;
    }
  }

  Future<Reply<Response>> _sendSigned<Response>(
    OutgoingRequest request,
    HeldBody body,
    Transport<Response> transport,
    bool attested,
    bool? safeToRepeat,
  ) async {
    final id = '$_idPrefix.${_requests++}';
    try {
      var credentials = await _call('prepare', {
        'id': id,
        'method': request.method,
        'url': request.url.origin + request.url.path,
        'rh': body.isWhole ? _requestHash(request, body) : null,
        'attested': attested,
        'safeToRepeat': safeToRepeat ?? _idempotent.contains(request.method),
        'canBeResent': body.isWhole,
      });
      while (true) {
        final reply = await transport(_sending(request, body, credentials));
        if (reply.header('x-attest-error') == null) return reply;
        var isDelivered = false;
        try {
          credentials = await _call('resolve', {
            'id': id,
            for (final name in _refusalHeaders) name: reply.header(name),
          });
          isDelivered = credentials.containsKey('deliver');
          if (isDelivered) return reply;
        } finally {
          if (!isDelivered) await reply.body.listen(null).cancel();
        }
      }
    } finally {
      // The response does not depend on this call, and the bridge drops unfinished requests by itself.
      _call('finish', {'id': id}).ignore();
    }
  }

  String _requestHash(OutgoingRequest request, HeldBody body) {
    final target = '${request.url}'.substring(request.url.origin.length);
    final head = '${request.method}\n$target\n${request.headers['authorization']?.trim() ?? ''}\n';
    return base64Url.encode(_sha256(utf8.encode(head) + body.bytes)).replaceAll('=', '');
  }

  Future<Map<String, String>> _call(String method, [Map<String, Object?> values = const {}]) async {
    final answer = await _bridge(method, {
      for (final entry in values.entries)
        if (entry.value != null) entry.key: '${entry.value}',
    });
    if (answer['error'] case final code?) throw exceptionFrom(code, answer);
    return answer;
  }
}

OutgoingRequest _sending(OutgoingRequest request, HeldBody body, Map<String, String> credentials) => OutgoingRequest(
  request.method,
  request.url,
  headers: {...request.headers, ...credentials},
  body: body.open(),
  contentLength: body.length,
);

/// The next hop, by the Fetch standard's rules. Null if the reply is no redirect to an HTTP URL.
OutgoingRequest? _redirected(OutgoingRequest request, Reply<Object?> reply) {
  final location = reply.header('location');
  if (location == null || !const {301, 302, 303, 307, 308}.contains(reply.status)) return null;
  final url = request.url.resolve(location);
  if (!url.isScheme('http') && !url.isScheme('https')) return null;
  final becomesGet = reply.status == 303 ? request.method != 'HEAD' : reply.status < 303 && request.method == 'POST';
  final dropped = {
    if (url.origin != request.url.origin) ...['authorization', 'cookie'],
    if (becomesGet) ...['content-type', 'content-encoding'],
  };
  final headers = {...request.headers}..removeWhere((name, _) => dropped.contains(name));
  return OutgoingRequest(becomesGet ? 'GET' : request.method, url, headers: headers);
}
