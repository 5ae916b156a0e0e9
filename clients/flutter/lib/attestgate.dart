/// An HTTP client that passes an attestgate gateway.
library;

import 'package:crypto/crypto.dart';
import 'package:flutter/services.dart';

import 'src/gate.dart';
import 'src/options.dart';

export 'src/errors.dart' hide exceptionFrom;
export 'src/gate.dart' show AttestGate;
export 'src/http_client.dart';
export 'src/messages.dart' show OutgoingRequest, Reply, Transport;
export 'src/options.dart';
export 'src/state.dart' show AttestGateEvent, AttestGateState, AttestGateStateName;

const MethodChannel _channel = MethodChannel('attestgate');

/// Starts the native client, which enrols in the background. Call it once, and keep the result.
Future<AttestGate> startAttestGate(AttestGateOptions options) => AttestGate.start(
  options,
  bridge: (method, fields) async => await _channel.invokeMapMethod<String, String>(method, fields) ?? {},
  sha256: (bytes) => sha256.convert(bytes).bytes,
);
