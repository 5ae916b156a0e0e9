// Only what the plugin calls of Flutter. The channel leads to the tests' bridge server.
import 'dart:convert';
import 'dart:io';

late String bridgeUrl;
final List<Future<void>> finishing = [];

class MethodChannel {
  const MethodChannel(this.name);
  final String name;

  Future<Map<K, V>?> invokeMapMethod<K, V>(String method, [Object? arguments]) {
    final calling = _post<K, V>(method, arguments);
    if (method == 'finish') finishing.add(calling);
    return calling;
  }

  Future<Map<K, V>> _post<K, V>(String method, Object? arguments) async {
    final client = HttpClient();
    final request = await client.postUrl(Uri.parse('$bridgeUrl/$method'));
    request.write(Uri(queryParameters: arguments as Map<String, String>).query);
    final answer = await utf8.decodeStream(await request.close());
    client.close();
    return Uri.splitQueryString(answer).cast();
  }
}
