public struct Courier {}
