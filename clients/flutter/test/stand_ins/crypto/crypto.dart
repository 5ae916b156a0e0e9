// Only what the plugin calls of package:crypto. OpenSSL does the work.
import 'dart:io';

const Hash sha256 = Hash._();

class Digest {
  Digest(this.bytes);
  final List<int> bytes;
}

class Hash {
  const Hash._();

  Digest convert(List<int> input) {
    final directory = Directory.systemTemp.createTempSync();
    final file = File('${directory.path}/input')..writeAsBytesSync(input);
    final arguments = ['dgst', '-sha256', '-binary', file.path];
    final result = Process.runSync('openssl', arguments, stdoutEncoding: null);
    directory.deleteSync(recursive: true);
    return Digest(result.stdout as List<int>);
  }
}
