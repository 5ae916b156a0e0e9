import 'errors.dart';

/// What crosses the bridge, in either direction.
typedef Fields = Map<String, String>;

/// One call to the native library.
typedef Bridge = Future<Fields> Function(String method, Fields fields);

/// The methods are in clients/bridge/README.md.
extension Calls on Bridge {
  /// Leaves out values that are null, and throws an answer that is a failure.
  Future<Fields> obey(String method, [Map<String, Object?> values = const {}]) async {
    final answer = await this(method, {
      for (final entry in values.entries)
        if (entry.value != null) entry.key: '${entry.value}',
    });
    if (answer['error'] case final code?) throw exceptionFrom(code, answer);
    return answer;
  }
}
