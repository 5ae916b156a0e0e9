// Stands for SwiftUI and other frameworks, with names that a client library might also choose.
public struct State {}
public struct Configuration {}
public struct Platform {}
public struct Next {}
public struct Refusal {}
public struct HTTPTransport {}
public struct URLSessionTransport {}
public struct SessionKeys {}
public struct InstallStorage {}
public struct Timekeeper {}
public struct SystemTime {}
