/// Why a request has no answer from the API. A network failure of the request itself is thrown as its client throws it.
sealed class AttestGateException implements Exception {
  const AttestGateException(this.code, {this.remedy});

  /// The gateway's refusal code, or the reason that `X-Attest-Unavailable` would give.
  final String code;

  /// The Play dialog that can fix it; see `AttestGate.showRemedy`.
  final String? remedy;

  @override
  String toString() => 'attestgate: $code';
}

/// No token or evidence could be had, for now or for good.
class UnavailableException extends AttestGateException {
  /// [code] is the reason.
  const UnavailableException(super.code, {super.remedy});
}

/// The gateway's answer to a request that did not pass.
class RefusedException extends AttestGateException {
  /// A refusal with this code and action.
  const RefusedException(super.code, this.action, {this.requestId, this.retryAfter, super.remedy});

  /// What the gateway says to do, such as `stop`.
  final String action;

  /// Give this to the gateway's operator, whose log says why.
  final String? requestId;

  /// How long to wait before sending again.
  final Duration? retryAfter;

  /// The API may have acted on the request, so it was not sent again.
  bool get mayHaveBeenCarriedOut => action == 'retry_if_safe';
}

/// The user must pass the API's second factor; then send the request again.
class StepUpRequiredException extends RefusedException {
  /// The refusal `step_up_required`.
  const StepUpRequiredException({super.requestId}) : super('step_up_required', 'step_up');
}

/// This version of the app is below the policy's `min_version`.
class UpgradeRequiredException extends RefusedException {
  /// The refusal `upgrade_required`.
  const UpgradeRequiredException({super.requestId}) : super('upgrade_required', 'upgrade');
}

/// The exception for a failure that the bridge reports.
AttestGateException exceptionFrom(String code, Map<String, String> fields) {
  final requestId = fields['requestId'];
  final wait = int.tryParse(fields['retryAfterMillis'] ?? '');
  return switch (fields['action']) {
    null => UnavailableException(code, remedy: fields['remedy']),
    'step_up' => StepUpRequiredException(requestId: requestId),
    'upgrade' => UpgradeRequiredException(requestId: requestId),
    final action => RefusedException(
      code,
      action,
      requestId: requestId,
      retryAfter: wait == null ? null : Duration(milliseconds: wait),
      remedy: fields['remedy'],
    ),
  };
}
