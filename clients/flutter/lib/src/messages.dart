import 'dart:async';
import 'dart:typed_data';

/// Sends a request exactly as it is, once, and follows no redirect.
typedef Transport<Response> = Future<Reply<Response>> Function(OutgoingRequest request);

/// What the client needs to know of a request, whichever HTTP stack sends it.
class OutgoingRequest {
  /// A request of these parts. [contentLength] is by default what the headers say.
  OutgoingRequest(
    String method,
    Uri url, {
    Map<String, String> headers = const {},
    this.body = const Stream.empty(),
    int? contentLength,
  }) : method = method.toUpperCase(),
       // Some stacks escape an apostrophe in a query, and some drop a lone question mark.
       url = Uri.parse(
         url.origin +
             (url.path.isEmpty ? '/' : url.path) +
             (url.query.isEmpty ? '' : '?${url.query}'.replaceAll("'", '%27')),
       ),
       headers = {for (final header in headers.entries) header.key.toLowerCase(): header.value} {
    final stated = this.headers.remove('content-length');
    this.contentLength = contentLength ?? int.tryParse(stated ?? '');
  }

  /// In upper case.
  final String method;

  /// In a form that every HTTP stack sends unchanged.
  final Uri url;

  /// With names in lower case, and without `content-length`.
  final Map<String, String> headers;

  /// The encoded body, which can be read once.
  final Stream<List<int>> body;

  /// Null if it is unknown.
  late final int? contentLength;
}

/// What the client needs to know of a response.
class Reply<Response> {
  /// Describes [response].
  const Reply(this.response, this.status, this.header, this.body);

  /// What the app is given.
  final Response response;

  /// The HTTP status.
  final int status;

  /// Looks a header up by its name in lower case.
  final String? Function(String name) header;

  /// It is cancelled if the app is not given the response.
  final Stream<List<int>> body;
}

/// A body that has been read as far as it can be signed.
class HeldBody {
  HeldBody._(this.bytes, this._rest, this.length);

  /// No body.
  HeldBody.empty() : this._(Uint8List(0), null, 0);

  /// Reads to the end, or until there are more than [limit] bytes.
  static Future<HeldBody> read(OutgoingRequest request, int limit) async {
    final chunks = StreamIterator(request.body);
    final start = BytesBuilder();
    while (await chunks.moveNext()) {
      start.add(chunks.current);
      if (start.length > limit) return HeldBody._(start.takeBytes(), chunks, request.contentLength);
    }
    final bytes = start.takeBytes();
    return HeldBody._(bytes, null, bytes.length);
  }

  /// What has been read.
  final Uint8List bytes;

  /// The whole body's length, if it is known.
  final int? length;
  final StreamIterator<List<int>>? _rest;

  /// Only a whole body is signed, and can be sent again.
  bool get isWhole => _rest == null;

  /// The body, for one attempt.
  Stream<List<int>> open() async* {
    if (bytes.isNotEmpty) yield bytes;
    final rest = _rest;
    while (rest != null && await rest.moveNext()) {
      yield rest.current;
    }
  }

  /// Lets go of what has not been read, such as an open file.
  Future<void> close() async => _rest?.cancel();
}
