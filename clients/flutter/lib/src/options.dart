import 'state.dart';

/// How an app talks to its gateway. What is left out has the native library's default.
class AttestGateOptions {
  /// Options for the gateway at this public URL.
  const AttestGateOptions(
    this.gateway, {
    this.cloudProjectNumber,
    this.accessGroup,
    this.otherOrigins = const [],
    this.user = lastUser,
    this.enabled = true,
    this.requiresToken = false,
    this.tokenWait,
    this.timeout,
    this.pathsThatNeverWait = const [],
    this.retryBudget,
    this.returnsUpstreamErrors = false,
    this.maximumSignedBody = 1 << 20,
    this.debugCredential,
    this.onEvent,
  });

  /// The gateway's public URL.
  final Uri gateway;

  /// On Android, for standard Play Integrity requests. Without it they are classic.
  final int? cloudProjectNumber;

  /// On iOS, the Keychain group that the app shares with its extensions.
  final String? accessGroup;

  /// More origins behind the same gateway. Credentials go nowhere else.
  final List<Uri> otherOrigins;

  /// Stands for whoever the app last ran as.
  static const String lastUser = '\u0000';

  /// Whose key to use from the start. Null is nobody.
  final String? user;

  /// False starts the client switched off.
  final bool enabled;

  /// Fails a request that cannot be signed. Otherwise it goes with `X-Attest-Unavailable`.
  final bool requiresToken;

  /// How long a request waits for a token or evidence before it goes without.
  final Duration? tokenWait;

  /// How long a request may wait in all, once it is known to need them.
  final Duration? timeout;

  /// Path prefixes that go at once, signed only if a token is at hand.
  final List<String> pathsThatNeverWait;

  /// Resends after an outage or overload, over all requests.
  final int? retryBudget;

  /// Gives the gateway's 502 and 504 to the app as plain responses.
  final bool returnsUpstreamErrors;

  /// The policy's `max_signed_body`, in bytes. A larger body is streamed unsigned.
  final int maximumSignedBody;

  /// For simulators and CI. A release build ignores it, but it stays readable in the app.
  final String? debugCredential;

  /// Told what the client does.
  final void Function(AttestGateEvent event)? onEvent;
}
