// Stands for Alamofire.
public protocol RequestInterceptor {}
public struct Session {}
public struct Request {}
public struct GatingInterceptor {}
public struct SigningInterceptor {}
