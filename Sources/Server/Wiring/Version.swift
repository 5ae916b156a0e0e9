/// Written by scripts/set-version, from the file VERSION.
package let attestgateVersion: String = "0.3.0"
