/// A mistake at one place in a file that an operator has written. Lines and characters are counted from 1.
package struct FileMistake: Error, Equatable, CustomStringConvertible {
    package let line: Int
    package let column: Int
    /// What is wrong and, after a semicolon, the likely fix.
    package let text: String

    package init(_ text: String, at offset: Int, in bytes: Bytes) {
        var (line, column) = (1, 1)
        for index in bytes.prefix(offset).indices {
            let endsLine = bytes[index] == 10 || bytes[index] == 13 && bytes.dropFirst(index + 1).first != 10
            if endsLine { (line, column) = (line + 1, 1) } else if bytes[index] & 0xc0 != 0x80 { column += 1 }
        }
        self.line = line
        self.column = column
        self.text = text
    }

    package var description: String { "\(line):\(column): \(text)" }
}
