<manifest xmlns:android="http://schemas.android.com/apk/res/android">
    <uses-permission android:name="android.permission.INTERNET" />
    <!-- To try again as soon as a network comes back. The client also works if an app removes it. -->
    <uses-permission android:name="android.permission.ACCESS_NETWORK_STATE" />
</manifest>
