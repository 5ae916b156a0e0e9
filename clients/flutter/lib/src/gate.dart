import 'dart:convert';
import 'dart:math';

import 'bridge.dart';
import 'messages.dart';
import 'options.dart';
import 'state.dart';

/// Signs requests with the native library's help. Keys, enrolment and recovery are that library's.
class AttestGate {
  AttestGate._(this._options, this._bridge, this._sha256) : _stateListeners = StateListeners(_bridge);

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
  final StateListeners _stateListeners;

  /// The bridge outlives a restarted isolate, so ids must not repeat.
  final int _idPrefix = Random().nextInt(1 << 32);
  int _requests = 0;

  /// For tests, which bring their own [bridge]. Apps call `startAttestGate`.
  static Future<AttestGate> start(
    AttestGateOptions options, {
    required Bridge bridge,
    required List<int> Function(List<int> bytes) sha256,
  }) async {
    final started = await bridge.obey('start', {
      'gateway': options.gateway,
      'cloudProjectNumber': options.cloudProjectNumber,
      'accessGroup': options.accessGroup,
      'otherOrigins': options.otherOrigins.join('\n'),
      'user': options.user == AttestGateOptions.lastUser ? null : options.user ?? '',
      'enabled': options.enabled,
      'requiresToken': options.requiresToken,
      'tokenWaitMillis': options.tokenWait?.inMilliseconds,
      'timeoutMillis': options.timeout?.inMilliseconds,
      'pathsThatNeverWait': options.pathsThatNeverWait.join('\n'),
      'retryBudget': options.retryBudget,
      'returnsUpstreamErrors': options.returnsUpstreamErrors,
      'debugCredential': options.debugCredential,
    });
    if (options.onEvent case final onEvent?) eventsAfter(started['number']!, bridge).listen(onEvent);
    return AttestGate._(options, bridge, sha256);
  }

  /// What the client is doing now.
  Future<AttestGateState> state() async => stateFrom(await _bridge('state', {}));

  /// The present state, and then each change.
  Stream<AttestGateState> get states => _stateListeners.stream;

  /// The present user's install, as `attestgate installs show` takes it. It needs no network. Null before enrolment.
  Future<String?> installId() async => (await _bridge.obey('installId'))['id'];

  /// The headers for one request that something else sends, such as an image, a web view or a WebSocket. They cover
  /// the request's [authorization] header and its [body]. With [reusable] they are the token alone, which `token`
  /// routes take until it expires.
  Future<Map<String, String>> headers(
    Uri url, {
    String method = 'GET',
    String? authorization,
    List<int> body = const [],
    bool attested = false,
    bool reusable = false,
  }) async {
    url = url.replace(scheme: url.scheme.replaceFirst(RegExp('^ws'), 'http'));
    method = method.toUpperCase();
    if (!_covers(url)) return {};
    return _bridge.obey('headers', {
      'method': method,
      'url': url.origin + url.path,
      'rh': body.length <= _options.maximumSignedBody ? _requestHash(method, url, authorization, body) : null,
      'attested': attested,
      'reusable': reusable,
    });
  }

  /// The headers for a request that the system sends later, as in a background transfer. Its route needs `grants`.
  ///
  /// The grant is tied to [body], or to the file at the path [file], which is hashed as a stream in native code.
  Future<Map<String, String>> grant(
    Uri url, {
    required String method,
    List<int>? body,
    String? file,
    Duration? lifetime,
    int uses = 1,
  }) async {
    if (!_covers(url)) return {};
    return _bridge.obey('grant', {
      'method': method.toUpperCase(),
      'url': url,
      'bodySha256': body == null ? null : base64.encode(_sha256(body)),
      'file': file,
      'lifetimeSeconds': lifetime?.inSeconds,
      'uses': uses,
    });
  }

  /// Switches to this user's own key. For sign-out pass null: the key is kept for the user's return.
  Future<void> setUser(String? user) => _bridge.obey('setUser', {'user': user});

  /// Forgets the present user's key. The next request enrols a new one.
  Future<void> reset() => _bridge.obey('reset');

  /// While off, the device is not asked for anything, and requests go with `X-Attest-Unavailable: disabled`.
  Future<void> setEnabled(bool enabled) => _bridge.obey('setEnabled', {'enabled': enabled});

  /// Ends the back-off after a failure, as for a "Try again" button.
  Future<void> retryNow() => _bridge.obey('retryNow');

  /// Shows the Play dialog that an exception's `remedy` names. If it gives true, send the request again.
  Future<bool> showRemedy(String remedy) async =>
      (await _bridge.obey('showRemedy', {'remedy': remedy}))['repaired'] == 'true';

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
        isCovered &= _covers(request.url);
        final reply = await (isCovered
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
      var credentials = await _bridge.obey('prepare', {
        'id': id,
        'method': request.method,
        'url': request.url.origin + request.url.path,
        'rh': body.isWhole
            ? _requestHash(request.method, request.url, request.headers['authorization'], body.bytes)
            : null,
        'attested': attested,
        'safeToRepeat': safeToRepeat ?? _idempotent.contains(request.method),
        'canBeResent': body.isWhole,
      });
      while (true) {
        final reply = await transport(_sending(request, body, credentials));
        if (reply.header('x-attest-error') == null) return reply;
        var isDelivered = false;
        try {
          credentials = await _bridge.obey('resolve', {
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
      _bridge.obey('finish', {'id': id}).ignore();
    }
  }

  bool _covers(Uri url) =>
      (url.isScheme('http') || url.isScheme('https')) &&
      [_options.gateway, ..._options.otherOrigins].any((each) => each.origin == url.origin);

  String _requestHash(String method, Uri url, String? authorization, List<int> body) {
    final target = (url.path.isEmpty ? '/' : url.path) + (url.hasQuery ? '?${url.query}' : '');
    final head = '$method\n$target\n${authorization?.trim() ?? ''}\n';
    return base64Url.encode(_sha256(utf8.encode(head) + body)).replaceAll('=', '');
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
