import 'dart:async';

import 'bridge.dart';
import 'errors.dart';

/// The kinds of [AttestGateState].
enum AttestGateStateName {
  /// Nothing has been asked of the client yet, or it is switched off.
  idle,

  /// It is attesting a new key.
  enrolling,

  /// It is getting a token for a key that the gateway knows.
  renewing,

  /// It will try again after [AttestGateState.wait].
  waiting,

  /// It has a token of [AttestGateState.tier].
  ready,

  /// The last attempt to get a token failed with [AttestGateState.error].
  failed,
}

/// What the client is doing, for an app's own UI and logs.
class AttestGateState {
  /// A state, for the app's own tests.
  const AttestGateState(this.name, {this.tier, this.wait, this.error});

  /// Which state it is.
  final AttestGateStateName name;

  /// When ready. It is `unproven` for an install without evidence.
  final String? tier;

  /// When waiting.
  final Duration? wait;

  /// When failed.
  final AttestGateException? error;
}

/// One thing that the client did, for an app's metrics. It holds no secret.
class AttestGateEvent {
  /// An event, for the app's own tests.
  const AttestGateEvent(this.kind, {this.detail, this.duration = Duration.zero});

  /// `token_obtained`, `token_failed`, `request_signed`, `request_unsigned`, `request_refused` or `play_failed`.
  final String kind;

  /// The tier, the reason, or the code of the refusal or of Play's error.
  final String? detail;

  /// How long the client spent on it.
  final Duration duration;
}

/// The state that the bridge describes.
AttestGateState stateFrom(Fields fields) => AttestGateState(
  AttestGateStateName.values.byName(fields['state']!),
  tier: fields['tier'],
  wait: _duration(fields['waitMillis']),
  error: switch (fields['error']) {
    final code? => exceptionFrom(code, fields),
    null => null,
  },
);

Duration? _duration(String? millis) => millis == null ? null : Duration(milliseconds: int.parse(millis));

/// Each event after the one with this [number].
Stream<AttestGateEvent> eventsAfter(String number, Bridge bridge) async* {
  while (true) {
    final event = await bridge('event', {'number': number});
    number = event['number']!;
    yield AttestGateEvent(event['kind']!, detail: event['detail'], duration: _duration(event['durationMillis'])!);
  }
}

/// Follows the state while anyone listens. All listeners share one waiting call.
class StateListeners {
  /// Nothing is asked until [stream] has a listener.
  StateListeners(this._bridge);

  final Bridge _bridge;
  final Set<MultiStreamController<AttestGateState>> _listeners = {};
  bool _isFollowing = false;
  Fields? _latest;

  /// The present state, and then each change.
  late final Stream<AttestGateState> stream = Stream.multi((listener) {
    _listeners.add(listener);
    listener.onCancel = () => _listeners.remove(listener);
    if (_latest case final latest?) listener.add(stateFrom(latest));
    if (!_isFollowing) unawaited(_follow());
  }, isBroadcast: true);

  Future<void> _follow() async {
    _isFollowing = true;
    try {
      while (_listeners.isNotEmpty) {
        final latest = _latest = await _bridge('state', _latest ?? {});
        for (final listener in _listeners) {
          listener.add(stateFrom(latest));
        }
      }
    } finally {
      _isFollowing = false;
      _latest = null;
    }
  }
}
