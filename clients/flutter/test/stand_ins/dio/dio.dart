// Only what the recipe calls of dio, for type checking.
import 'dart:typed_data';

abstract class HttpClientAdapter {
  factory HttpClientAdapter() => throw UnimplementedError();

  Future<ResponseBody> fetch(RequestOptions options, Stream<Uint8List>? requestStream, Future<void>? cancelFuture);
  void close({bool force = false});
}

abstract class RequestOptions {
  String get method;
  Uri get uri;
  Map<String, dynamic> get headers;
  Map<String, dynamic> get extra;
  bool get followRedirects;
  int get maxRedirects;

  RequestOptions copyWith({
    String? method,
    String? baseUrl,
    String? path,
    Map<String, dynamic>? queryParameters,
    Map<String, dynamic>? headers,
    bool? followRedirects,
  });
}

abstract class ResponseBody {
  Stream<Uint8List> get stream;
  int get statusCode;
  Map<String, List<String>> get headers;
}
