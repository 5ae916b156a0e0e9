// Only what the plugin calls of package:http, over dart:io.
import 'dart:async';
import 'dart:io';

class ByteStream extends StreamView<List<int>> {
  const ByteStream(super.stream);
}

abstract class BaseRequest {
  BaseRequest(this.method, this.url);
  final String method;
  final Uri url;
  final Map<String, String> headers = {};
  int? contentLength;
  bool persistentConnection = true;
  bool followRedirects = true;
  int maxRedirects = 5;

  ByteStream finalize() => const ByteStream(Stream.empty());
}

abstract mixin class Abortable implements BaseRequest {
  abstract final Future<void>? abortTrigger;
}

class StreamedResponse {
  StreamedResponse(Stream<List<int>> stream, this.statusCode, {this.headers = const {}}) : stream = ByteStream(stream);
  final ByteStream stream;
  final int statusCode;
  final Map<String, String> headers;
}

abstract interface class Client {
  factory Client() = _IOClient;

  Future<StreamedResponse> send(BaseRequest request);
  void close();
}

abstract mixin class BaseClient implements Client {
  @override
  void close() {}
}

class _IOClient extends BaseClient {
  final HttpClient _client = HttpClient();

  @override
  Future<StreamedResponse> send(BaseRequest request) async {
    final body = request.finalize();
    final sending = await _client.openUrl(request.method, request.url);
    sending.followRedirects = request.followRedirects;
    sending.contentLength = request.contentLength ?? -1;
    request.headers.forEach(sending.headers.set);
    final response = await body.pipe(sending) as HttpClientResponse;
    final headers = <String, String>{};
    response.headers.forEach((name, values) => headers[name] = values.join(','));
    return StreamedResponse(response, response.statusCode, headers: headers);
  }

  @override
  void close() => _client.close(force: true);
}
